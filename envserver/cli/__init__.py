"""The `envserver` command. One file a command, and no logic of its own.

`app.py` lists the commands, `options.py` has the options that they share, and `output.py` prints.
"""

from envserver.cli.app import main

__all__ = ["main"]
