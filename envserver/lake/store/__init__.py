"""The lake's files. `docs/lake-format.md` describes them, and why no writer needs a lock.

A `Store` holds `Segment`s of episodes. The `Reader` finds one episode's records in them, and the
`Compactor` merges them.
"""
