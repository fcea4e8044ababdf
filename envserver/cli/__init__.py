"""The `envserver` command. One file a command, and no logic of its own."""

from envserver.cli.app import main

__all__ = ["main"]
