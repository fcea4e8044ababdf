"""Proves a task from `--tasks` at its first reset: its reference succeeds, and idling does not.

`Proofs` runs each proof once, `find_flaw` plays its `Trial`s, and `Findings` keeps the results.
"""
