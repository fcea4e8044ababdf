"""`envserver new`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from envserver.cli import options
from envserver.cli.output import print_json, say
from envserver.environment.scaffold import example_names, write_scaffold


def new(
    folder: Annotated[Path, typer.Argument(metavar="NAME", help="The folder to write.")],
    example: Annotated[
        str | None,
        typer.Option(
            "--from", help=f"Copy a worked example: {', '.join(example_names())}.", metavar="NAME"
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write a small working environment, to be edited into your own."""
    files = write_scaffold(folder, example)
    if as_json:
        print_json({"files": files})
    else:
        path = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
        say(f"Wrote {', '.join(file.name for file in files)}.")
        say(f"Edit {folder / 'environment.py'}, then:\n")
        say(f"    envserver check {path}")
        say(f"    envserver serve {path}   # and play it at http://localhost:8000/web")
        say(f"    envserver push {path} OWNER/NAME")
