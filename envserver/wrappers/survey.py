"""Asks a sandbox what a wrapped environment's actions are, and how each of its tasks begins."""

import asyncio
import contextlib
import functools
import hashlib
import random
import time
from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import uvloop
from pydantic import BaseModel

from envserver.environment.base import FreshCall
from envserver.environment.errors import DefinitionError, SetupError
from envserver.episodes.host.data_folder import image_store, prepare_data_folder
from envserver.sandbox import Sandbox, SandboxSpec, start_sandbox
from envserver.sandbox.backends import open_backend
from envserver.sandbox.calls import Call, Interpreters, PythonProgram
from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.cache import Cache
from envserver.sandbox.images.packages import packages_image
from envserver.sandbox.images.store import ImageStore
from envserver.wrappers.address import Address
from envserver.wrappers.host import Host
from envserver.wrappers.play import Action, CrashError, Engine, Play, Start, Turn
from envserver.wrappers.requirements import ONLY_WHEELS, OWN_LIST
from envserver_protocol.replies import ToolDescription

FORMAT = 2
LONGEST_S = 600
LONGEST_PREVIEW = 16_000
TRIAL_TASKS, TRIAL_STEPS, TRIAL_S = 8, 100, 10


class Describe(BaseModel):
    describe: bool = True


class Description(BaseModel):
    text: str
    tools: list[ToolDescription]
    examples: list[Action]
    speech: str | None = None
    """If an action is only a text: the name of that argument of the one tool."""
    time_limit: int | None = None


class Trial(BaseModel):
    """What made-up actions have met."""

    has_lost: bool = False
    has_ended: bool = False


class Survey(BaseModel):
    description: Description
    trial: Trial
    forks: bool
    previews: list[str] | None
    """The first observation of each task, unless a prompt cannot hold them."""


def survey_of(
    address: Address,
    program: PythonProgram,
    packages: tuple[Sequence[str], Path],
    starts: dict[str, Start],
    host: Host,
) -> Survey:
    """Kept in the data folder, for later starts and other workers. It blocks."""
    data = prepare_data_folder(host.data)
    with contextlib.closing(image_store(data, host.images)) as images:
        try:
            layer = packages_image(images, *packages)
        except ImageError as error:
            advice = f" Only wheels are taken. To have pip build a package here: {OWN_LIST}"
            raise DefinitionError(f"{error}{advice * (ONLY_WHEELS in packages[0])}") from error
        spec = SandboxSpec(images.use(host.image) if host.image else None, packages=layer)

        async def write(folder: Path) -> None:
            async with _calls(host, data, images, spec) as fresh_call:
                survey = await _survey(address, Engine(program, True), fresh_call, starts, host)
            (folder / "survey.json").write_text(survey.model_dump_json(), encoding="utf-8")

        inputs = (layer.digest, spec.image and spec.image.digest, address.preview, starts)
        digest = hashlib.sha256(repr(inputs).encode() + program.data)
        for file in sorted(program.package.glob("*.py")):
            digest.update(file.read_bytes())
        cache = Cache(data / "wrapped")
        folder = cache.get(digest.hexdigest()[:24], f"v{FORMAT}", lambda new: _run(write(new)))
    return Survey.model_validate_json((folder / "survey.json").read_bytes())


async def _survey(
    address: Address, engine: Engine, fresh_call: FreshCall, starts: dict[str, Start], host: Host
) -> Survey:
    new_play = functools.partial(Play, engine, fresh_call, host.limits.command_s)
    doing, previews = "could not be made", []
    try:
        async with new_play() as play:
            description = await play.ask(Describe(), Description)
            began = time.monotonic()
            for task_id, start in starts.items():
                doing = f"could not reset the task {task_id!r}"
                previews.append(turn := await play.reset(start))
                if not (fits := _fits_a_prompt(turn) and address.preview):
                    break
                _require_speed(address, time.monotonic() - began, len(previews), len(starts))
        # As an episode would: alone in a new process.
        async with new_play() as play:
            repeats = await play.reset(start) == turn
            engine.forks &= repeats  # or it could not be moved to another sandbox
            trial = await _trial(play, description.examples, starts.values())
    except CrashError as crash:
        is_missing = "ModuleNotFound" in crash.output or "NotInstalled" in crash.output
        advice = " Add a package to its sandboxes with the option ,package=NAME." * is_missing
        raise DefinitionError(f"{address.head} {doing}. {crash}{advice}") from None
    texts = [each.text for each in previews] if fits and repeats else None
    return Survey(description=description, trial=trial, forks=engine.forks, previews=texts)


async def _trial(play: Play, actions: Sequence[Action], starts: Iterable[Start]) -> Trial:
    trial, dice, deadline = Trial(), random.Random(0), time.monotonic() + TRIAL_S
    with contextlib.suppress(CrashError, SetupError):
        for start in islice(starts, TRIAL_TASKS):
            await play.reset(start)
            for action in dice.choices(actions, k=TRIAL_STEPS):
                turn = await play.step(action)
                trial.has_lost |= turn.reward < 0
                trial.has_ended |= turn.done
                if (trial.has_lost and trial.has_ended) or time.monotonic() > deadline:
                    return trial
                if turn.done:
                    break
    return trial


def _fits_a_prompt(turn: Turn) -> bool:
    return not turn.images and len(turn.text) <= LONGEST_PREVIEW


def _require_speed(address: Address, spent_s: float, done: int, count: int) -> None:
    if spent_s > LONGEST_S / 60 and done > 2 and spent_s / done * count > LONGEST_S:
        raise DefinitionError(
            f"{address.head} takes {spent_s / done:.2g} s to reset, which is too long to put the "
            f"first observation into {count} prompts. Give fewer tasks with the option ,seeds=N, "
            "or leave it out of them with ,preview=false."
        )


@contextlib.asynccontextmanager
async def _calls(
    host: Host, data: Path, images: ImageStore, spec: SandboxSpec
) -> AsyncIterator[FreshCall]:
    plain, secrets = SandboxSpec(spec.image), [data, images.folder]
    backend = await open_backend(host.backend, data / "sandboxes", images, secrets, plain)

    async def start(spec: SandboxSpec) -> Sandbox:
        return await start_sandbox(backend, host.limits, spec=spec, scratch=True)

    def fresh_call(
        program: PythonProgram, *, restricted: bool = True
    ) -> contextlib.AbstractAsyncContextManager[Call]:
        return interpreters.call(spec, program, restricted=restricted)

    with contextlib.closing(backend):
        interpreters = Interpreters(start)
        try:
            yield fresh_call
        finally:
            await interpreters.close()


def _run(work: Coroutine[Any, Any, None]) -> None:
    """In this thread if it has no loop yet, so that Ctrl-C reaches it."""
    if asyncio._get_running_loop() is None:
        return uvloop.run(work)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(uvloop.run, work).result()
