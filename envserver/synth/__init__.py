"""Internal. Makes tasks by machine, and keeps those that pass the audit of `check`.

A `Workshop` runs and audits each `NewTask`, and a `Collection` keeps it or says why not.
"""
