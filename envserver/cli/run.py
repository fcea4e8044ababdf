"""`envserver run`"""

import contextlib
import functools
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from envserver.cli import options, policies
from envserver.cli.options import DEFAULT_DATA, option
from envserver.cli.output import counted, print_json, progress_bar, say, warn
from envserver.cli.run_report import print_summary
from envserver.cli.running import run_until_stopped, warn_of_weak_limits
from envserver.environment.loading import LoadedEnvironment, name_of
from envserver.environment.task import version_of
from envserver.episodes.host.data_folder import prepare_data_folder
from envserver.episodes.limits import Limits
from envserver.episodes.manager import EpisodeManager, open_manager
from envserver.episodes.rewards import read_reward_settings
from envserver.episodes.users.endpoints import user_model_at
from envserver.rollout.groups import CONCURRENCY, RETRIES
from envserver.rollout.plans import OnDemand, in_order, plan_on
from envserver.rollout.progress import Progress, is_of_first_release
from envserver.rollout.run import Run
from envserver.rollout.selection import Selection
from envserver.rollout.summary import Outcome, Summary, outcome_of, summarize
from envserver.wrappers.host import Host
from envserver_client import AsyncEnv
from envserver_protocol.curriculum import Curriculum
from envserver_protocol.errors import EnvserverError
from envserver_protocol.owners import USER_URL

# How long a half-finished conversation waits for the command to be given again.
KEPT_FOR_S = 24 * 3600

Url = Annotated[
    str | None, option("--url", "Play on this server, or on a Space: OWNER/NAME.", metavar="SERVER")
]
CurriculumFile = Annotated[
    Path | None,
    option(
        "--curriculum",
        "Draw -n groups by the curriculum in this file, which is made if it is missing.",
        metavar="FILE",
    ),
]
RunName = Annotated[
    str | None,
    # No variable sets it, or runs would be mixed under one name.
    typer.Option("--name", help="The run's name, for `lake compare`.", metavar="NAME"),
]
Fresh = Annotated[bool, policies.model_option("--fresh", "Do not continue an interrupted run.")]


def run(
    name: options.EnvironmentName,
    policy_name: policies.PolicyName = "oracle",
    run_name: RunName = None,
    count: options.Count = None,
    group: Annotated[int, option("--group", "Episodes for each task.", min=1)] = 1,
    task_ids: options.TaskIds = None,
    split: options.Split = None,
    level: options.Level = None,
    seed: options.Seed = 0,
    concurrency: Annotated[
        int, option("--concurrency", "Episodes at a time.", min=1)
    ] = CONCURRENCY,
    retries: Annotated[int, option("--retries", "For an unscored episode.", min=0)] = RETRIES,
    vary_tools: Annotated[
        bool, option("--vary-tools", "Show each group other names, words and sets of tools.")
    ] = False,
    curriculum_file: CurriculumFile = None,
    model: policies.Model = None,
    sampling: policies.Sampling = None,
    system_prompt: policies.SystemPrompt = None,
    grade_last_message: policies.GradeLastMessage = True,
    vision: policies.Vision = False,
    harness: policies.Harnesses = None,
    command: policies.Command = None,
    fresh: Fresh = False,
    url: Url = None,
    token: options.Token = None,
    tasks: options.Tasks = None,
    columns: options.Columns = None,
    holdout: options.Holdout = 0,
    trust_tasks: options.TrustTasks = False,
    variables: options.Variables = None,
    addresses: options.Addresses = None,
    rewards: options.Rewards = None,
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
    """Play episodes, and sum up their rewards. Exits with 1 if any is left unscored."""
    if run_name is not None and not run_name.strip():
        raise EnvserverError("--name is empty. Give a name, or leave it out for a random one.")
    limits = options.read_limits([f"lease_s={KEPT_FOR_S}", *(limit or ())] if model else limit)
    host = Host(data, backend, image, images, limits)
    load = functools.cache(
        lambda: options.load_with_tasks(
            name, tasks, columns, holdout, variables, addresses, host, trust_tasks
        )
    )
    shaping = read_reward_settings(rewards)
    if url and (limit or image or rewards or (tasks and policy_name != "oracle")):
        raise EnvserverError(
            "With --url, give --limit, --image, --rewards and --tasks to that server instead."
        )
    user = user_model_at(user_url, user_model)
    # The variable may be set for that server's sake.
    if url and user_url and user_url != os.environ.get(USER_URL):
        raise EnvserverError("With --url, give --user-url and --user-model to that server instead.")
    if url and trust_tasks:
        raise EnvserverError("With --url, give --trust-tasks to that server instead.")
    choice = policies.Choice(
        policy_name, model, sampling, system_prompt, grade_last_message, vision, harness, command
    )
    policy, prepare = policies.policy_for(choice, load, rules_out_harness=bool(url or vary_tools))
    selection = Selection(task_ids or (), split, level, count, seed)
    curriculum = Curriculum(curriculum_file) if curriculum_file else None
    # Only a model's run is worth continuing, and a curriculum goes on from its own file.
    continues = model is not None and curriculum is None

    opening = functools.partial(
        open_manager,
        data=data,
        backend_name=backend,
        limits=limits,
        image=image,
        images=images,
        rewards=shaping,
        lake=lake,
        user_model=user,
    )

    def as_stored(planned: Run, *, parses_all: bool) -> Run:
        if not url:
            more = (image, shaping, *filter(None, [user_model]))
            planned = _with_own_grading(planned, load(), limits, more, data, parses_all=parses_all)
        _point_to_the_other_setting(planned, choice, load, data)
        return planned

    async def to_continue(planned: Run) -> Run:
        stored = as_stored(planned, parses_all=False)
        is_large = isinstance(planned.plan, OnDemand) or (not url and load().catalog.is_on_demand)
        file = _file_of(stored, data)
        old = next(filter(is_of_first_release, file.parent.glob("*.jsonl")), None)
        if fresh or not (is_large and old) or file.exists():
            return stored
        warn(f"Parsing every row, to learn whether {old} is this run's. Delete it to skip that.")
        listed = replace(planned, plan=await in_order(planned.connect(), selection))
        listed = as_stored(listed, parses_all=True)
        return listed if _file_of(listed, data).exists() else stored

    async def play_all() -> Summary:
        remote = contextlib.nullcontext((url, token, None))
        async with remote if url else _own_server(load(), opening, continues, prepare) as server:
            address, secret, backend_name = server
            connect = functools.partial(AsyncEnv, address, token=secret, environment=name_of(name))
            plan = await plan_on(connect(), selection, curriculum)
            planned = Run(
                connect,
                policy,
                plan,
                selection,
                group,
                concurrency,
                retries,
                (name, url),
                vary_tools,
                run_name,
            )
            progress = None
            if continues:
                planned = await to_continue(planned)
                version = await connect()._grading_version() if url else None
                progress = Progress(
                    _file_of(planned, data), planned.fingerprint, version, fresh=fresh
                )
            played_split, started = await selection.split_on(connect()), time.monotonic()
            groups = await _play(planned, progress)
            return summarize(
                groups,
                run=planned.label(progress),
                split=played_split,
                seconds=time.monotonic() - started,
                backend=backend_name,
            )

    summary = run_until_stopped(play_all())
    if as_json:
        print_json(summary)
    else:
        print_summary(summary)
        if curriculum:
            say(f"The curriculum is at level {curriculum.level}.")
    raise typer.Exit(1 if summary.unscored else 0)


@contextlib.asynccontextmanager
async def _own_server(
    loaded: LoadedEnvironment,
    opening: Callable[..., AbstractAsyncContextManager[EpisodeManager]],
    continues: bool,
    prepare: policies.Prepare | None,
) -> AsyncIterator[tuple[str, str, str]]:
    """Gives its URL, its token and its backend's name."""
    from envserver.server.serving import listen, serving, url_of

    listener, token = listen("127.0.0.1", 0), secrets.token_urlsafe(24)
    async with (
        opening([loaded]) as manager,
        serving(manager, [loaded], listener, token),
    ):
        warn_of_weak_limits(manager.backend)
        manager.keeps_resumable = continues and prepare is None
        if prepare is not None:
            await prepare(manager)
        yield url_of(listener), token, manager.backend.name


def _file_of(planned: Run, data: Path) -> Path:
    return prepare_data_folder(data) / "runs" / f"{planned.fingerprint}.jsonl"


def _point_to_the_other_setting(
    planned: Run, choice: policies.Choice, load: Callable[[], LoadedEnvironment], data: Path
) -> None:
    """Rewards with and without last messages must not be mixed, nor an interrupted run missed."""
    other = replace(choice, grade_last_message=not choice.grade_last_message)
    policy, _ = policies.policy_for(other, load, rules_out_harness=False)
    if _file_of(replace(planned, policy=policy), data).exists():
        flag = "--grade-last-message" if other.grade_last_message else "--no-grade-last-message"
        warn(f"The same run was interrupted with {flag}. It is kept: give that to continue it.")


async def _play(planned: Run, progress: Progress | None) -> list[list[Outcome]]:
    groups = []
    async with contextlib.AsyncExitStack() as stack:
        if progress is not None:
            stack.enter_context(progress)
            if progress.done or progress.replies:
                done = counted(len(progress.done), "episode")
                warn(f"Continuing an interrupted run after {done}. --fresh would start over.")
        advance = stack.enter_context(progress_bar("Playing tasks", len(planned.plan.numbers)))
        playing = await stack.enter_async_context(contextlib.aclosing(planned.groups(progress)))
        async for finished in playing:
            groups.append(list(map(outcome_of, finished)))
            advance()
        # With unscored episodes, the same command should play only those again.
        outcomes = (each for group in groups for each in group)
        if progress and all(each.reward is not None or each.broken_task for each in outcomes):
            progress.path.unlink(missing_ok=True)
    return groups


def _with_own_grading(
    planned: Run,
    loaded: LoadedEnvironment,
    limits: Limits,
    more: tuple[object, ...],
    data: Path,
    *,
    parses_all: bool,
) -> Run:
    """So that a change of tests or limits starts the run over.

    Release 0.1.0 named a progress file by versions with whole paths, and had no `client_mb`.
    """
    bounds = limits.model_dump(exclude={"client_mb"})
    for version in (version_of, loaded.catalog.version_of):
        tests = loaded.catalog.versions(version, parses_all=parses_all)
        grading = ((loaded.name, loaded.definition.version, tests, bounds), *more)
        if _file_of(planned := replace(planned, grading=grading), data).exists():
            break
    return planned
