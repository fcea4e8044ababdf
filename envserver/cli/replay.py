"""`envserver replay`"""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from envserver.cli import options
from envserver.cli.options import DEFAULT_DATA
from envserver.cli.output import counted, print_json, say
from envserver.cli.running import run_until_stopped
from envserver.cli.show import TrajectoryId
from envserver.episodes.limits import Limits
from envserver.episodes.manager import open_manager
from envserver.episodes.users.endpoints import user_model_at
from envserver.lake.location import open_journal
from envserver.rollout import replaying
from envserver.wrappers.host import Host


def replay(
    trajectory_id: TrajectoryId = "last",
    folder: Annotated[
        str | None,
        typer.Option("--env", help="Its folder, or its address if it is wrapped.", metavar="ENV"),
    ] = None,
    tasks: options.Tasks = None,
    columns: options.Columns = None,
    holdout: options.Holdout = 0,
    variables: options.Variables = None,
    addresses: options.Addresses = None,
    user_url: options.UserUrl = None,
    user_model: options.UserModel = None,
    backend: options.Backend = "auto",
    image: options.Image = None,
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    lake: options.Lake = None,
    as_json: options.Json = False,
) -> None:
    """Run an episode's actions again under its limits. Exits with 1 if anything differs."""
    user = user_model_at(user_url, user_model)
    original = open_journal(Path(os.path.expanduser(data)), lake).read(trajectory_id)
    host = Host(data, backend, image, images)
    loaded = options.load_with_tasks(
        folder or original.start.environment, tasks, columns, holdout, variables, addresses, host
    )
    if original.start.image and not image:
        image = original.start.image_digest

    async def play_again() -> replaying.ReplayReport:
        opening = open_manager(
            [loaded], data, backend, Limits(), image, images, user_model=user, only_replays=True
        )
        async with opening as manager:
            return await replaying.replay(manager, loaded, original)

    report = run_until_stopped(play_again())
    if as_json:
        print_json(report)
    elif difference := report.difference:
        say(f"Step {difference.step} differs." if difference.step else "The reward differs.")
        say(f"Recorded: {json.dumps(difference.recorded, ensure_ascii=False)}")
        say(f"Replayed: {json.dumps(difference.replayed, ensure_ascii=False)}")
        say(f"`envserver show {report.replay_id}` shows the replay.")
    else:
        say(f"{counted(report.steps, 'step')} replayed, and nothing differs.")
    raise typer.Exit(0 if report.same else 1)
