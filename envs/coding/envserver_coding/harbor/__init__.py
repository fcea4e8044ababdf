"""Terminal tasks, in the format of Harbor.

`TerminalTasks` plays a `TerminalTask`, and a `Verification` grades each `Step`.
"""
