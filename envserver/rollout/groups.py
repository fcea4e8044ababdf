"""Model rollouts from Python."""

import contextlib
import functools
import os
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path

from envserver.rollout.chat_model import ChatModel
from envserver.rollout.plans import in_order, plan_on
from envserver.rollout.policy import Rollout
from envserver.rollout.progress import Progress, is_of_first_release
from envserver.rollout.run import Run
from envserver.rollout.selection import Selection
from envserver.tasks.source import SMALL_BYTES
from envserver_client import AsyncEnv
from envserver_client.target import Tasks, portable
from envserver_protocol.curriculum import Curriculum
from envserver_protocol.errors import EnvserverError

CONCURRENCY = 32
RETRIES = 2


async def rollouts(
    environment: str,
    model: ChatModel,
    url: str | None = None,
    *,
    token: str | None = None,
    tasks: Tasks | None = None,
    trust_tasks: bool = False,
    task_ids: Sequence[str] = (),
    split: str | None = None,
    level: int | None = None,
    count: int | None = None,
    group: int = 1,
    seed: int = 0,
    vary_tools: bool = False,
    name: str | None = None,
    concurrency: int = CONCURRENCY,
    retries: int = RETRIES,
    curriculum: Curriculum | None = None,
    progress: str | os.PathLike[str] | None = None,
) -> AsyncGenerator[list[Rollout]]:
    """Play each task `group` times, and yield each group as soon as its last episode has ended.

    To stop early, close the generator, as `contextlib.aclosing` does.

    Args:
        url, token, tasks, trust_tasks: As for `Env`. With no URL, a private server is used.
        task_ids, split, level, count: Which tasks. By default, all of the first split.
        vary_tools: Whether each group sees the tools under other names, and perhaps other tools.
        name: The run's name in the lake. By default it gets a random one.
        concurrency: Episodes at a time.
        retries: How often an unscored episode is played again.
        curriculum: Draws each group's task as it starts. `count` is then the number of groups.
        progress: A file that keeps finished episodes. Given to the same run again, it yields
            those without playing them, and goes on with the rest, also in mid-conversation.
    """
    if min(group, concurrency, retries + 1) < 1:
        raise EnvserverError("group and concurrency must be at least 1, and retries at least 0.")
    if curriculum and progress:
        raise EnvserverError("Give curriculum= or progress=. A curriculum has a file of its own.")
    own = portable(tasks)
    connect = functools.partial(
        AsyncEnv, url, token=token, environment=environment, tasks=own, trust_tasks=trust_tasks
    )
    selection = Selection(task_ids, split, level, count, seed)
    is_old = progress is not None and is_of_first_release(Path(progress))
    server = connect()
    plan = await (in_order(server, selection) if is_old else plan_on(server, selection, curriculum))
    # Of a large file, a folder or a data set on the Hub, the server's hash stands for the content.
    if isinstance(own, Path) and own.is_file() and (is_old or own.stat().st_size <= SMALL_BYTES):
        own = own.read_bytes()
    grading = (environment, own)
    run = Run(
        connect, model, plan, selection, group, concurrency, retries, grading, vary_tools, name
    )
    file = None
    if progress:
        version = await server._grading_version() if url or isinstance(own, Path | str) else None
        file = Progress(Path(progress), run.fingerprint, version)
    with file or contextlib.nullcontext() as kept:
        async with contextlib.aclosing(run.groups(kept)) as groups:
            async for finished in groups:
                yield finished
