"""The list of commands, and the one place where an error becomes a line of text."""

import importlib
import logging
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from envserver.cli.arguments import hide_secret_arguments
from envserver.cli.output import printable, write_streams_whole
from envserver_protocol.errors import EnvserverError

# Each is the name of a module here, and of its function or its group of commands.
COMMANDS = (
    *("serve", "run", "check", "tasks", "fleet", "synth", "new", "push"),
    *("show", "replay", "doctor", "image", "lake"),
)
HIDDEN = ("serve_owners",)


def _app_for(arguments: Sequence[str]) -> typer.Typer:
    """With only the command that is asked for, since importing them all takes a second."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(envserver)
    asked = [name for name in COMMANDS + HIDDEN if name.replace("_", "-") in arguments[:1]]
    for name in asked or COMMANDS:
        command = getattr(importlib.import_module(f"envserver.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command()(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"envserver {version('envserver')}")
        raise typer.Exit


def envserver(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Sandboxed reinforcement-learning environments for language-model agents."""


def main() -> None:
    hide_secret_arguments()
    write_streams_whole()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        _app_for(sys.argv[1:])(prog_name="envserver")
    except EnvserverError as error:
        print(f"envserver: {printable(' '.join(str(error).splitlines()))}", file=sys.stderr)
        # 1 is a verdict: `check` rejected a task, or `run` left an episode unscored.
        sys.exit(2)
