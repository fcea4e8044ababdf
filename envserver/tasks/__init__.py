"""Reads the files and folders that `--tasks` names.

A `TaskChoice` is what the user asked for. It opens a `TaskSource`, which hands each `Row` to a
parser.
"""
