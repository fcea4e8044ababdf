"""Reads the files and folders that `--tasks` names.

A `TaskChoice` is what the user asked for. It opens a `TaskSource`, which reads each `Record` of its
files, and whose `RowParser` hands it as a `Row` to a parsing function. That function is an
environment's own, or a `FormatParser`, which picks a `TaskFormat` among the installed plug-ins.

A large source gets a `RowIndex` instead, which a `Scan` fills once, and which parses on demand.
"""
