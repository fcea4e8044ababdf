"""Runs inside a sandbox, beside the wrapped environment. It cannot import envserver."""
