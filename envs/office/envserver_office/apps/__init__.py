"""Workplace applications. Their state lives in the server, so only their tools change it.

`Workplace` is that state, and each `App` adds its tools.
"""
