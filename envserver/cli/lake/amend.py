"""`envserver lake regrade` and `relabel`"""

import functools
from typing import TYPE_CHECKING, Annotated

import typer

from envserver.cli import options
from envserver.cli.lake.filtering import filtered
from envserver.cli.options import DEFAULT_DATA
from envserver.cli.output import counted, print_json, progress_bar, say, warn
from envserver.cli.running import run_until_stopped
from envserver.episodes.grading.regrading import verify_again, weigh_again
from envserver.episodes.manager import open_manager
from envserver.episodes.rewards import read_reward_settings
from envserver.episodes.users.endpoints import user_model_at
from envserver.lake.filters import Filter, attempts
from envserver.lake.sql import all_of, literal
from envserver.wrappers.host import Host
from envserver_protocol.errors import EnvserverError

if TYPE_CHECKING:
    from envserver.rollout.amending import Amended

REASONS_SHOWN = 10
Environment = Annotated[
    str | None,
    typer.Argument(
        metavar="[ENV]",
        help="Run its verifier. Without it, only apply --rewards.",
        callback=options.unambiguous,
    ),
]


@filtered
def regrade(
    name: Environment = None,
    rewards: options.Rewards = None,
    tasks: options.Tasks = None,
    columns: options.Columns = None,
    holdout: options.Holdout = 0,
    variables: options.Variables = None,
    addresses: options.Addresses = None,
    concurrency: Annotated[int, typer.Option(help="Episodes at a time.", min=1)] = 8,
    limit: options.LimitSettings = None,
    user_url: options.UserUrl = None,
    user_model: options.UserModel = None,
    backend: options.Backend = "auto",
    image: options.Image = None,
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    lake: options.Lake = None,
    as_json: options.Json = False,
    *,
    wanted: Filter,
) -> None:
    """Score stored episodes again, and keep the old scores. Exits with 1 if any is skipped."""
    from envserver.rollout.amending import Amender

    if name is None and rewards is None:
        raise EnvserverError("Give ENV to run its verifier, or --rewards for new weights, or both.")
    shaping, limits = read_reward_settings(rewards), options.read_limits(limit)
    if name is None:
        loaded, gradable = None, "reward IS NOT NULL"
    else:
        host = Host(data, backend, image, images, limits)
        loaded = options.load_with_tasks(name, tasks, columns, holdout, variables, addresses, host)
        gradable = f"environment = {literal(loaded.name)} AND status != 'abandoned'"
    amender = Amender(data, lake, all_of(attempts(wanted), gradable))

    async def regrade_all() -> "Amended":
        with progress_bar("Regrading", len(amender.ids)) as advance:
            if loaded is None:
                weigh = functools.partial(weigh_again, shaping, amender.journal)
                return await amender.amend_all(weigh, concurrency, advance)
            opening = open_manager(
                [loaded],
                data,
                backend,
                limits,
                image,
                images,
                rewards=shaping,
                user_model=user_model_at(user_url, user_model),
                only_replays=True,
            )
            async with opening as manager:
                verify = functools.partial(verify_again, manager.services, loaded)
                return await amender.amend_all(verify, concurrency, advance)

    _conclude(run_until_stopped(regrade_all()), "reward", as_json)


@filtered
def relabel(
    name: Annotated[str, typer.Argument(metavar="MODEL", help="A folder, or a name on the Hub.")],
    device: Annotated[str | None, typer.Option(help="By default cuda, or else cpu.")] = None,
    data: options.Data = DEFAULT_DATA,
    lake: options.Lake = None,
    as_json: options.Json = False,
    *,
    wanted: Filter,
) -> None:
    """Weight stored episodes by how likely a model finds them. Exits with 1 if any is skipped."""
    from envserver.rollout.amending import Amender
    from envserver.rollout.relabelling import Relabeller

    amender = Amender(data, lake, all_of(attempts(wanted), "reward IS NOT NULL"))
    relabeller = Relabeller(name, device)
    with progress_bar("Relabelling", len(amender.ids)) as advance:
        amended = run_until_stopped(amender.amend_all(relabeller.relabel, 1, advance))
    _conclude(amended, "weight", as_json)


def _conclude(amended: "Amended", what: str, as_json: bool) -> None:
    if as_json:
        print_json([amended])
    else:
        say(f"Added a {what} to {counted(amended.episodes, 'episode')}; {amended.changed} changed.")
    for reason, count in amended.skipped.most_common(REASONS_SHOWN):
        warn(f"Skipped {count}: {reason}")
    raise typer.Exit(1 if amended.skipped else 0)
