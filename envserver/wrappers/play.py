"""Drives one episode of a wrapped environment, and finds out whose fault a crash is."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Self, TypeVar

from pydantic import BaseModel, FiniteFloat, JsonValue, ValidationError

from envserver.environment.base import FreshCall
from envserver.environment.errors import SetupError
from envserver.sandbox import SandboxBrokenError
from envserver.sandbox.calls import PythonProgram
from envserver.sandbox.limits import MIB
from envserver_protocol.results import Image

RESET_S = 120.0
MOST_REPLY_MB = 16

Reply = TypeVar("Reply", bound=BaseModel)


class Start(BaseModel):
    seed: int
    options: dict[str, JsonValue] = {}


class Action(BaseModel):
    tool: str
    arguments: dict[str, JsonValue]


class Turn(BaseModel):
    text: str
    images: list[Image] = []
    reward: FiniteFloat = 0
    done: bool = False
    refused: bool = False
    """Whether the action was invalid. The text then says why."""


class CrashError(Exception):
    """The message is the last line of `output`, or how the process ended."""

    def __init__(self, message: str, output: str = "", *, overstepped: bool = False) -> None:
        super().__init__(message)
        self.output = output or message
        self.overstepped = overstepped


@dataclass
class Engine:
    """What the episodes of one wrapped environment share."""

    program: PythonProgram
    forks: bool
    """Whether they are restricted forks of a warm interpreter, as they are until one oversteps."""
    examples: Sequence[Action] = ()
    worked: deque[Action] = field(default_factory=lambda: deque(maxlen=2))
    """The latest actions that it has taken. Made-up ones may all be nonsense to it."""
    longest: tuple[Start, Sequence[Action]] = (Start(seed=0), ())
    """The most actions that it has taken from one start."""


class Play:
    """Its methods raise CrashError, or SandboxError if the host has failed."""

    def __init__(self, engine: Engine, fresh_call: FreshCall, step_s: float) -> None:
        self._engine = engine
        self._fresh_call = fresh_call
        self._step_s = step_s
        self._stack = contextlib.AsyncExitStack()
        self._is_open = False
        self._history: list[tuple[Action, Turn]] = []
        self._taken: list[Action] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._is_open = False
        await self._stack.aclose()

    async def ask(self, request: BaseModel, reply: type[Reply]) -> Reply:
        """For what needs no earlier request, and so can be asked of a new process."""
        try:
            return await self._exchange(request, reply, RESET_S)
        except CrashError as crash:
            if not crash.overstepped:
                raise
        return await self._exchange(request, reply, RESET_S)

    async def reset(self, start: Start) -> Turn:
        self._start, self._history, self._taken = start, [], []
        self._first = await self.ask(start, Turn)
        return self._first

    async def step(self, action: Action) -> Turn:
        """After a crash it is tried once more, since the host may have ended the process."""
        try:
            turn = await self._exchange(action, Turn, self._step_s)
        except CrashError as crash:
            turn = await self._step_again(action, crash)
        self._history.append((action, turn))
        if not turn.refused:
            self._engine.worked.append(action)
            self._taken.append(action)
            if len(self._taken) > len(self._engine.longest[1]):
                self._engine.longest = self._start, self._taken
        return turn

    async def crashes_anyway(self, action: Action, crash: CrashError) -> bool:
        """The control: whether other actions from the same start bring the same crash as late."""
        steps = 1 + len(self._taken)
        others = [each for each in (*self._engine.worked, *self._engine.examples) if each != action]
        others = others or [action]  # it may have no other
        agrees = False
        for actions in [others, *([each] for each in others)]:
            async with Play(self._engine, self._fresh_call, self._step_s) as control:
                try:
                    await control.reset(self._start)
                except CrashError:
                    return True
                try:
                    if await control._gets_through(islice(cycle(actions), steps)):
                        return False
                except CrashError as other:
                    if self._is_alike(other, crash):
                        if len(control._history) + 1 < steps:  # so the agent's actions mattered
                            return False
                        agrees = True
        return agrees and not await self._is_a_refusal(crash, [action, *others])

    def _is_alike(self, other: CrashError, crash: CrashError) -> bool:
        """A message that differed when the step was tried again cannot be compared."""
        return str(other) == str(crash) or str(crash) != str(self._first_crash)

    async def _is_a_refusal(self, crash: CrashError, actions: Iterable[Action]) -> bool:
        """Whether one brings the same crash at a step that another action is known to pass."""
        (start, known), before = self._engine.longest, len(self._taken)
        for action in actions if len(known) > before else ():
            async with Play(self._engine, self._fresh_call, self._step_s) as control:
                try:
                    await control.reset(start)
                    await control._gets_through([*known[:before], action])
                except CrashError as other:
                    if len(control._history) == before and self._is_alike(other, crash):
                        return True
        return False

    async def _gets_through(self, actions: Iterable[Action]) -> bool:
        """False also if one is invalid, which proves nothing."""
        for action in actions:
            if (turn := await self.step(action)).done or turn.refused:
                return turn.done
        return bool(self._history)

    async def _step_again(self, action: Action, crash: CrashError) -> Turn:
        self._first_crash = crash
        is_same = await self.ask(self._start, Turn) == self._first
        for earlier, turn in self._history:
            is_same = is_same and await self._exchange(earlier, Turn, self._step_s) == turn
        if is_same:
            return await self._exchange(action, Turn, self._step_s)
        if crash.overstepped:  # no later episode is a fork, so an agent cannot learn to cause this
            raise SetupError("The environment needed a new sandbox, where its steps differed.")
        raise crash

    async def _exchange(self, request: BaseModel, reply: type[Reply], limit_s: float) -> Reply:
        if not self._is_open:
            opening = self._fresh_call(self._engine.program, restricted=self._engine.forks)
            self._call, self._is_open = await self._stack.enter_async_context(opening), True
        try:
            async with asyncio.timeout(limit_s):
                await self._call.process.write(request.model_dump_json() + "\n")
                if line := await self._read_line():
                    return reply.model_validate_json(line)
                crash = await self._cause_of_death()
        except TimeoutError:
            crash = CrashError(f"It did not answer within {limit_s:g} s.")
        except ValidationError:
            crash = CrashError(f"Its answer was malformed, or larger than {MOST_REPLY_MB} MiB.")
        except OSError:
            crash = await self._cause_of_death()
        except SandboxBrokenError as error:
            crash = CrashError(str(error))
        self._engine.forks &= not crash.overstepped
        await self.close()
        raise crash

    async def _read_line(self) -> bytearray:
        line = bytearray()
        while not line.endswith(b"\n") and len(line) <= MOST_REPLY_MB * MIB:
            if not (chunk := await self._call.process.read()):
                return bytearray()
            line += chunk
        return line

    async def _cause_of_death(self) -> CrashError:
        ended = await self._call.process.wait(self._step_s)
        output = ended.kept_stderr if ended.exit_code == 1 else b""
        *_, last = (output.decode(errors="replace").strip() or ended.text or "It ended.").split(
            "\n"
        )
        return CrashError(last[:1000], ended.text, overstepped=self._call.overstepped(ended))
