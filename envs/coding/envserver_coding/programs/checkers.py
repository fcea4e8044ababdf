"""Runs a task's checker, in a sandbox that the submission never enters."""

import re
from dataclasses import dataclass
from typing import Self

from envserver import GradingError, Sandbox, SetupError
from envserver.toolkit import TimedRun
from envserver_coding.programs.languages import LANGUAGES
from envserver_coding.programs.running import (
    MIB,
    STDIN_FILE,
    CompileError,
    build,
    run,
    toolchain_fault,
)
from envserver_coding.programs.task import Case, Checker, ProgramTask

CHECKER_S, CHECKER_MB = 10, 512
MOST_BINARIES = 64
_ARGUMENTS = {"testlib": "output answer", "open-r1": "answer output"}
# A wrong answer, a wrong form, more after the answer, some of the points, and too short an output.
_TESTLIB_REFUSALS = (1, 2, 4, 7, 8)
# Python's exit code for an exception is testlib's for a wrong answer.
_FAIL_ON_EXCEPTION = (
    "import os, sys; sys.excepthook = lambda *error: (sys.__excepthook__(*error), os._exit(3))\n"
)
_binaries: dict[int, bytes] = {}
"""Compiling testlib takes seconds, and a task is graded many times in a row."""


@dataclass(frozen=True)
class RunningChecker:
    sandbox: Sandbox
    convention: str
    command: str
    has_reference: bool

    @classmethod
    async def start(cls, sandbox: Sandbox, task: ProgramTask, checker: Checker) -> Self:
        language = LANGUAGES[checker.language]

        async def require_toolchain() -> None:
            if fault := await toolchain_fault(sandbox, language, CHECKER_MB):
                raise SetupError(f"The task's checker cannot run. {fault}")

        if language.compile is None:
            await require_toolchain()
        try:
            command = await _build(sandbox, task, checker)
        except CompileError as error:
            await require_toolchain()
            raise GradingError("The task's checker does not compile.", str(error)) from error
        return cls(sandbox, checker.convention, command, task.solution is not None)

    async def accepts(self, case: Case, printed: bytes) -> bool:
        """A crash is the submission's doing, if the checker is known to accept something.

        A reference shows that. The expected output may not, since it can be a mere hint.
        """
        verdict = self._verdict(await self._run(case, printed))
        if verdict is None and not self.has_reference:
            await self.require_acceptance((case,))
        return bool(verdict)

    async def require_acceptance(self, cases: tuple[Case, ...]) -> None:
        for case in cases:
            control = await self._run(case, case.output.encode(errors="replace"))
            if not self._verdict(control):
                message = "The task's checker does not accept the expected output."
                raise GradingError(message, control.stderr_tail)

    async def require_a_refusal(self, cases: tuple[Case, ...]) -> None:
        """A checker that follows another convention than it is said to may accept anything."""
        for case in cases:
            if not self._verdict(await self._run(case, b"")):
                return
        raise GradingError("The task's checker accepts an empty output for every case.")

    async def _run(self, case: Case, printed: bytes) -> TimedRun:
        files = {"output": printed, "answer": case.output.encode(errors="replace")}
        for name, text in files.items():
            is_tidied = self.convention == "open-r1"
            await self.sandbox.write_file(name, _without_empty_lines(text) if is_tidied else text)
        command = f"{self.command} {STDIN_FILE} {_ARGUMENTS[self.convention]}"
        return await run(self.sandbox, command, case.input, CHECKER_S, CHECKER_MB, MIB)

    def _verdict(self, ended: TimedRun) -> bool | None:
        """None if it crashed."""
        code = ended.result.exit_code
        if ended.timed_out or ended.output_exceeded:
            return None
        if self.convention == "testlib":
            return code == 0 if code in (0, *_TESTLIB_REFUSALS) else None
        score = ended.output.strip()
        return None if code or not re.fullmatch(rb"\d+\.?\d*", score) else float(score) in (1, 100)


async def _build(sandbox: Sandbox, task: ProgramTask, checker: Checker) -> str:
    language = LANGUAGES[checker.language]
    if language.name == "python":
        await sandbox.write_file("checker.py", checker.code)
        start = (
            "__file__ = 'checker.py'; exec(compile(open(__file__, 'rb').read(), __file__, 'exec'))"
        )
        return await build(sandbox, language, _FAIL_ON_EXCEPTION + start)
    key = hash((checker.code, checker.testlib, str(task.image)))
    if (binary := _binaries.get(key)) is not None:
        await sandbox.write_file(language.run, binary)
        await sandbox.run(["chmod", "+x", language.run])
        return language.run
    if checker.testlib is not None:
        await sandbox.write_file("testlib.h", checker.testlib)
    command = await build(sandbox, language, checker.code.replace("<testlib.h>", '"testlib.h"'))
    if command == "./program":
        _binaries[key] = await sandbox.read_file(command)
        if len(_binaries) > MOST_BINARIES:
            del _binaries[next(iter(_binaries))]
    return command


def _without_empty_lines(text: bytes) -> bytes:
    """As open-r1's judge hands outputs to its checkers."""
    return re.sub(rb"\n\n+", b"\n", text.replace(b"\r\n", b"\n")).lstrip(b"\n")
