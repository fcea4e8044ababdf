"""One run of a harness's command, with the port to its model."""

import asyncio
import contextlib
import functools
import re
import sys

from envserver.rollout.harness.capture import Capture
from envserver.rollout.harness.definition import PROMPT_FILE, Harness
from envserver.sandbox import CompletedCommand, Sandbox
from envserver.sandbox.images.agent_layers import folder_of
from envserver.sandbox.images.packages import top_of_packages
from envserver.sandbox.limits import KIB, MIB
from envserver.sandbox.sandbox import MAX_OUTPUT_BYTES
from envserver_protocol.results import AnyResult

PORT = 7433
HOME = "/tmp/harness"
LARGEST_REQUEST = 32 * MIB
VARIABLES = {
    **dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], f"http://127.0.0.1:{PORT}/v1"),
    "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{PORT}",
    **dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], "unused"),
    # The same for every model, so that a harness treats them alike.
    "MODEL": "policy",
    "PROMPT_FILE": f"{HOME}/{PROMPT_FILE}",
    "DO_NOT_TRACK": "1",
    "PYTHONUNBUFFERED": "1",  # or a harness that is killed takes its output with it
}
_NAMES_HOME = re.compile(rf"(?<![\w.]){HOME}(?![\w.-])")
_PYTHON = "{}.{}".format(*sys.version_info)
_NEEDS_PYTHON = f'python3 --version 2>&1 | grep -qF "Python {_PYTHON}." || echo Python {_PYTHON}'


class Run:
    """The `Work` of a step."""

    def __init__(self, harness: Harness, prompt: str, capture: Capture, *, is_first: bool) -> None:
        self.lack: str | None = None
        """What the harness needs and the sandbox does not have."""
        self.printed = ""
        self._harness, self._prompt, self._capture = harness, prompt, capture
        self._is_first = is_first

    async def __call__(self, sandbox: Sandbox) -> AnyResult:
        harness, capture = self._harness, self._capture
        # Only at first, since afterwards the agent could have brought it about.
        checks = [harness.needs, _NEEDS_PYTHON if harness.pip else ""] if self._is_first else []
        for check in filter(None, checks):
            if said := (await sandbox.run(check)).stdout.strip():
                self.lack = said.decode(errors="replace")[:200]
                return AnyResult(text="The harness cannot run here.")
        async with sandbox.serve_http(PORT, capture.answer, max_bytes=LARGEST_REQUEST):
            ended = await self._run(sandbox, *await _prepare(harness, self._prompt, sandbox))
        if ended is None:
            why = capture.limit_reached or "The model answers no more calls."
            return AnyResult(text=f"{self.printed}\n[The harness was stopped. {why}]".lstrip())
        return AnyResult(**ended.model_dump(include={"text", "exit_code", "out_of_memory"}))

    async def _run(
        self, sandbox: Sandbox, command: str, variables: dict[str, str]
    ) -> CompletedCommand | None:
        """None if it had to be stopped. It has no time limit but the episode's own."""
        guest, kept_bytes = await sandbox.ensure_started(), sandbox.limits.output_kb * KIB
        process = guest.spawn(command, env=variables, max_bytes=max(MAX_OUTPUT_BYTES, kept_bytes))
        with contextlib.closing(process):
            process.end_input()
            running = asyncio.create_task(process.wait())
            is_over = asyncio.create_task(self._capture.is_over.wait())
            ended = None
            try:
                await asyncio.wait([running, is_over], return_when=asyncio.FIRST_COMPLETED)
                ended = running.result() if running.done() else None
            finally:  # also when the episode's end cancels this, or the sandbox has died
                for task in (running, is_over):
                    task.cancel()
                await asyncio.gather(running, is_over, return_exceptions=True)
                kept = ended or await process.stop()
                self.printed = kept.text
                if sandbox.on_command is not None:
                    sandbox.on_command(kept.abridged(kept_bytes))
        return ended


async def _prepare(harness: Harness, prompt: str, sandbox: Sandbox) -> tuple[str, dict[str, str]]:
    """Writes its files in a sandbox that has started, and gives its command and variables."""
    assert sandbox.connection is not None
    own, home = sandbox.connection.handle.login.variables, HOME
    try:
        await sandbox.write_file(f"{home}/{PROMPT_FILE}", prompt)
    except OSError:
        if "TMPDIR" not in own:
            raise
        home = f"{own['TMPDIR']}/harness"  # a sandbox with no mounts has no /tmp of its own
        await sandbox.write_file(f"{home}/{PROMPT_FILE}", prompt)
    moved = functools.partial(_NAMES_HOME.sub, lambda _: home)
    for path, content in harness.files.items():
        await sandbox.write_file(f"{home}/{path}", moved(content))
    variables = {name: moved(value) for name, value in (VARIABLES | harness.variables).items()}
    layer = top_of_packages(own) + folder_of(harness.pip, harness.npm)
    return moved(harness.command), {"HARNESS": layer, **variables}
