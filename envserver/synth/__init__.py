"""Internal. Makes tasks by machine, and keeps those that pass the audit of `check`."""
