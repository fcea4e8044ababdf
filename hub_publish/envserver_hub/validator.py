"""`openenv validate` as a program of its own. OpenEnv's other commands need more libraries."""

import typer

from envserver.rollout.harness.library import make_openenv_importable

if __name__ == "__main__":
    make_openenv_importable()
    from openenv.cli.commands.validate import validate

    typer.run(validate)
