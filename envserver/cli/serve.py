"""`envserver serve`"""

import asyncio
import gc
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from envserver.cli import options
from envserver.cli.options import DEFAULT_DATA, DEFAULT_LIMITS, option
from envserver.cli.output import counted, print_json, say, warn
from envserver.cli.running import run_until_stopped, warn_of_weak_limits
from envserver.cli.serve_workers import serve_through_workers, until_input_ends
from envserver.environment.loading import installed_environments, name_of
from envserver.episodes.manager import open_manager
from envserver.episodes.rewards import read_reward_settings
from envserver.episodes.users.endpoints import user_model_at
from envserver.wrappers.host import Host
from envserver_protocol.errors import EnvserverError

TOKEN_NOTICE = (
    "This system cannot say which user is calling, so the server asks for a token. It is also the "
    "password in a browser.\nexport ENVSERVER_TOKEN={}"
)

Names = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="ENV",
        help="Names, folders, gym:ID or openenv:MODULE:CLASS. By default, all that are installed.",
        callback=options.unambiguous,
    ),
]
TaskFiles = Annotated[
    list[str] | None,
    typer.Option("--tasks", help=options.TASKS_HELP, metavar="[ENV=]SOURCE"),
]
MaxEpisodes = Annotated[
    int | None,
    option(
        "--max-episodes", "More wait in a queue.", show_default=str(DEFAULT_LIMITS.max_episodes)
    ),
]
Lease = Annotated[
    float | None,
    option(
        "--lease",
        "How long an episode lives with no connection and no request.",
        metavar="SECONDS",
        show_default=f"{DEFAULT_LIMITS.lease_s:g}",
    ),
]
LogLevel = Annotated[
    Literal["info", "warning", "error"], option("--log-level", "`info` adds each episode's end.")
]


def serve(
    names: Names = None,
    host: Annotated[
        str, option("--host", "Any but loopback needs --token or --public.")
    ] = "127.0.0.1",
    port: options.Port = 8000,
    token: options.Token = None,
    public: Annotated[bool, option("--public", "Let anyone play, within quotas.")] = False,
    workers: Annotated[int, option("--workers", "Processes behind the one port.", min=1)] = 1,
    member: Annotated[bool, typer.Option("--member", hidden=True)] = False,
    store: Annotated[str | None, typer.Option("--store", hidden=True)] = None,
    log_level: LogLevel = "warning",
    tasks: TaskFiles = None,
    columns: options.Columns = None,
    holdout: options.Holdout = 0,
    trust_tasks: options.TrustTasks = False,
    variables: options.Variables = None,
    addresses: options.Addresses = None,
    rewards: options.Rewards = None,
    max_episodes: MaxEpisodes = None,
    lease: Lease = None,
    limit: options.LimitSettings = None,
    user_url: options.UserUrl = None,
    user_model: options.UserModel = None,
    backend: options.Backend = "auto",
    image: options.Image = None,
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    lake: options.Lake = None,
    as_json: options.Json = False,
) -> None:
    """Serve environments over OpenEnv, until Ctrl-C."""
    # Imported here, so that the other commands start without FastAPI.
    from envserver.replication.replicator import ReplicaStore
    from envserver.server.logs import log_as_json
    from envserver.server.serving import listen, serving, token_if_needed, url_of

    log_as_json(log_level)
    limits = options.read_limits(limit, max_episodes=max_episodes, lease_s=lease)
    user = user_model_at(user_url, user_model)
    if store and not member:
        raise EnvserverError("--store is an option of `envserver fleet up`.")

    made: dict[str, str] = {}

    def open_listener() -> tuple[socket.socket, str | None]:
        listener = listen(host, port, token, public=public)
        if not token and not public and (new := token_if_needed(listener)):
            made["token"] = new
        return listener, made.get("token", token)

    def announce(served: dict[str, Any]) -> None:
        print_json(served | made) if as_json else _describe(served | made, data)

    if workers > 1:
        if public:
            raise EnvserverError("--public counts quotas in one process. Leave out --workers.")
        through = serve_through_workers(workers, *open_listener(), limits, announce)
        run_until_stopped(through, stopping_is_normal=True)
        return
    shaping = read_reward_settings(rewards)
    # Whoever serves them all may want only one, and need no download for the others.
    were_named = bool(names)
    locations = _by_name(names or installed_environments())
    names = list(locations)
    # Read here, since Typer would split a path at its spaces.
    tasks = tasks or os.environ.get("ENVSERVER_TASKS", "").splitlines()
    files = _files_by_environment(tasks, names)
    machine = Host(data, backend, image, images, limits)
    environments = [
        options.load_with_tasks(
            location, files.get(name), columns, holdout, variables, addresses, machine, trust_tasks
        )
        if name in files or not files
        else options.load_with_tasks(location, None, None, 0, host=machine)
        for name, location in locations.items()
    ]
    listener, token = open_listener()

    async def serve_for_ever() -> None:
        async with (
            open_manager(
                environments,
                data,
                backend,
                limits,
                image,
                images,
                fetch_packages=were_named,
                rewards=shaping,
                lake=lake,
                user_model=user,
                as_member=member,
                store=ReplicaStore(store) if store else None,
            ) as manager,
            serving(manager, environments, listener, token, public=public),
        ):
            warn_of_weak_limits(manager.backend)
            for name, reason in manager.unready.items():
                warn(f"Note: {name} cannot run here. {reason}")
            ready = [each for each in environments if each.name not in manager.unready]
            sizes = {each.name: len(each.catalog.across_splits()) for each in ready}
            served = {"environments": names, "tasks": sizes, "backend": manager.backend.name}
            gc.freeze()  # or each full collection would walk every task and module
            announce({"url": url_of(listener), **served})
            await (until_input_ends() if member else asyncio.Event().wait())

    run_until_stopped(serve_for_ever(), stopping_is_normal=True)


def _describe(served: dict[str, Any], data: Path) -> None:
    url = served["url"]
    for name, count in served["tasks"].items():
        address = url if name == served["environments"][0] else f"{url}/{name}"
        say(f"Serving {name} ({counted(count, 'task')}) at {address}")
    say(f"Play in a browser at {url}/web, and see the episodes at {url}/web/lake/")
    if "token" in served:
        say(TOKEN_NOTICE.format(served["token"]))
    say(f"Sandboxes: {served['backend']}. Data: {data}. Ctrl-C stops the server.")


def _by_name(environments: Sequence[str]) -> dict[str, str]:
    locations: dict[str, str] = {}
    for location in environments:
        if (other := locations.setdefault(name_of(location), location)) != location:
            raise EnvserverError(
                f"{other} and {location} have the same name. Change one's manifest, or for a "
                "wrapped one, add the option ,name=NAME."
            )
    return locations


def _files_by_environment(tasks: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for source in tasks:
        name = source.partition("=")[0]
        if "=" not in source or name not in names:
            if len(names) > 1:
                raise EnvserverError(f"With several environments, write --tasks ENV={source}.")
            name = names[0]
        if name in files:
            raise EnvserverError(f"--tasks is given twice for {name}. Join the files into one.")
        files[name] = source
    return files
