"""`envserver check`"""

import os
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from envserver.check.audit import Finding
from envserver.check.soundness import SoundnessReport, check_tasks
from envserver.cli import check_report, options
from envserver.cli.options import DEFAULT_DATA, option
from envserver.cli.output import print_json, progress_bar, warn
from envserver.cli.running import run_until_stopped, warn_of_weak_limits
from envserver.episodes.host.data_folder import prepare_data_folder
from envserver.episodes.manager import open_manager
from envserver.episodes.users.endpoints import user_model_at
from envserver.rollout.selection import Selection
from envserver.wrappers.host import Host
from envserver_protocol.errors import EnvserverError

Out = Annotated[
    Path | None,
    typer.Option(
        "--out", help="For report.md and sound.json. By default, in the data folder.", metavar="DIR"
    ),
]
Repeats = Annotated[int, option("--repeats", "How often the reference is played.", min=1)]
Strict = Annotated[bool, option("--strict", "Also reject a task that has a warning.")]


def check(
    name: options.EnvironmentName,
    count: options.Count = None,
    task_ids: options.TaskIds = None,
    split: options.Split = None,
    level: options.Level = None,
    seed: options.Seed = 0,
    out: Out = None,
    repeats: Repeats = 5,
    strict: Strict = False,
    tasks: options.Tasks = None,
    columns: options.Columns = None,
    holdout: options.Holdout = 0,
    variables: options.Variables = None,
    addresses: options.Addresses = None,
    limit: options.LimitSettings = None,
    user_url: options.UserUrl = None,
    user_model: options.UserModel = None,
    backend: options.Backend = "auto",
    image: options.Image = None,
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    as_json: options.Json = False,
) -> None:
    """Prove tasks sound before you train on them. Exits with 1 if any is rejected.

    The reference solution must earn its reward every time. Doing nothing, a nonsense answer and
    each cheat must earn none, and the starting sandbox must not hold the solution or the tests.
    """
    user = user_model_at(user_url, user_model)
    limits = options.read_limits(limit)
    host = Host(data, backend, image, images, limits)
    loaded = options.load_with_tasks(name, tasks, columns, holdout, variables, addresses, host)
    resets = Selection(task_ids or (), split, level, count, seed).resets(loaded.catalog)
    folder = _make_folder(out, data)

    async def check_all() -> SoundnessReport:
        async with open_manager(
            [loaded], data, backend, limits, image, images, user_model=user
        ) as manager:
            warn_of_weak_limits(manager.backend)
            with progress_bar("Checking", len(resets)) as advance:
                return await check_tasks(
                    manager, loaded, resets, advance, repeats=repeats, strict=strict
                )

    report = run_until_stopped(check_all())
    if not (task_ids or split or level or count):
        left_out = loaded.catalog.left_out.items()
        report.not_loaded = [Finding(each, f"It does not load. {why}") for each, why in left_out]
    if as_json:
        print_json(check_report.as_json(report, folder))
    else:
        check_report.print_report(report)
    try:
        check_report.write_report(report, loaded, folder)
    except OSError as error:
        raise EnvserverError(f"Cannot write {error.filename}: {error.strerror}.") from error
    warn(f"The report is {folder / check_report.REPORT}")
    if report.sound:
        warn(f"For the valid tasks alone: --tasks {folder / check_report.SOUND}")
    raise typer.Exit(1 if report.rejected else 0)


def _make_folder(out: Path | None, data: Path) -> Path:
    """Before the work, which may take hours."""
    try:
        if out is None:
            (checks := prepare_data_folder(data) / "checks").mkdir(exist_ok=True)
            return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=checks))
        (out := Path(os.path.expanduser(out))).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise EnvserverError(f"Cannot write in {out or data}: {error.strerror}.") from error
    return out
