"""An interactive shell on a terminal, for programs that ask questions or fill the screen."""

import asyncio
import contextlib
import re
import time
from collections.abc import Iterator

from envserver import Process, Sandbox
from envserver.toolkit.screen import Screen

# Shells use this invisible sequence to tell terminals where a prompt ends.
_PROMPT_END = b"\x1b]133;B\x07"
_VARIABLES = {
    # It first undoes the switch to box-drawing letters that a binary file may have made.
    "PS1": r"\[\e(B\017\]\w\$ \[\e]133;B\a\]",
    "TERM": "xterm",
    "HISTFILE": "/dev/null",
    "PYTHON_BASIC_REPL": "1",  # the newer one indents what is typed
}
# Text arrives as typed: a tab completes nothing, `!` recalls nothing, and any locale takes UTF-8.
_START_BASH = r"""
    export INPUTRC=${TMPDIR:-/tmp}/.terminal-inputrc
    printf 'set %s\n' 'disable-completion on' 'convert-meta off' 'input-meta on' 'output-meta on' \
        >"$INPUTRC"
    PS1=$1 exec bash --noprofile --norc +H -i
"""
_FIRST_PROMPT_WITHIN_S = 10
_QUIET_AFTER_PROMPT_S = 0.05

# Each is typed on its own: a line, or Ctrl-C, Ctrl-D, Ctrl-Z or Ctrl-\.
_PIECE = re.compile(r"[\x03\x04\x1a\x1c]|[^\x03\x04\x1a\x1c\n]*\n|[^\x03\x04\x1a\x1c\n]+")
_ARROW = re.compile(r"\x1b\[(?=[A-DFH])")
_ENDS_IN_SPECIAL_KEY = re.compile(r"\x1b(\[[\d;]{0,9}[A-Z~]|O[A-Z])\Z")
_LONG_LINE = 1000
_END_OF_FILE = "\x04"  # it is lost if the terminal's mode changes before it is read
_ECHO_WITHIN_S, _READY_WITHIN_S, _CAREFUL_FOR_S = 0.02, 2.0, 3.0

# Of the event loop's time: in one call, more for each key's echo, and without a break.
_DRAWING_S, _DRAWING_A_KEY_S, _DRAWING_AT_ONCE_S = 1.0, 20e-6, 0.002


class Terminal:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._session: _Session | None = None

    async def type(self, text: str, wait_s: float) -> str:
        """What is new on the screen, at the shell's next prompt or after `wait_s`."""
        try:
            session = self._session = self._session or await self._start()
            notes = await session.type(text, wait_s)
        except OSError:  # it could not start
            self._forget()
            raise
        if session.has_ended:
            self._forget()
            notes = ["[The shell has ended. The next call starts a new one.]"]
        shown = "\n".join(filter(None, [session.screen.take_news(), *notes]))
        return shown or f"[Nothing new within {wait_s:g} s.]"

    async def _start(self) -> "_Session":
        has_bash = self._sandbox.shell == "bash"
        bash = ["bash", "-c", _START_BASH, "bash", _VARIABLES["PS1"]]
        shell = await self._sandbox.spawn(
            bash if has_bash else ["sh", "-i"], env=_VARIABLES, tty=True
        )
        self._session = _Session(self._sandbox, shell)
        await self._session.type("", _FIRST_PROMPT_WITHIN_S)
        return self._session

    def _forget(self) -> None:
        if self._session is not None:
            self._session.shell.close()
        self._session = None


class _Session:
    """One shell and its screen. Output is drawn only during a call, and waits in between."""

    def __init__(self, sandbox: Sandbox, shell: Process) -> None:
        self.shell = shell
        self.screen = Screen()
        self.has_ended = False
        self._sandbox = sandbox
        self._drawing: Iterator[None] = iter(())
        self._last_output = b""
        self._stirred = asyncio.Event()

    async def type(self, text: str, wait_s: float) -> list[str]:
        """Returns notes for the model."""
        notes = []
        if text and self._last_output == _PROMPT_END:  # a killed program could not leave it
            self.screen.leave_full_screen()
        self._last_output = b""
        watching = asyncio.create_task(self._watch(len(text)))
        try:
            await asyncio.sleep(0)  # or an old prompt would be taken for the answer to these keys
            try:
                async with asyncio.timeout(self._sandbox.limits.command_s):
                    await self._press(self._with_enter(text))
            except TimeoutError:
                notes.append("[Not all was typed: the program does not read it fast enough.]")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    while not watching.done():
                        at_prompt = self._last_output == _PROMPT_END
                        if not await self._stirs(_QUIET_AFTER_PROMPT_S if at_prompt else None):
                            break
            if watching.done():
                watching.result()
                notes.append("[More output is waiting.]")
        finally:
            watching.cancel()
            await asyncio.gather(watching, return_exceptions=True)
        return notes

    def _with_enter(self, text: str) -> str:
        ends_in_key = text[-1:] < " " or text[-1] == "\x7f"
        if self.screen.is_full_screen and (
            len(text) == 1 or _ENDS_IN_SPECIAL_KEY.search(text[-16:])
        ):
            ends_in_key = True
        return text.replace("\r\n", "\n") + ("" if ends_in_key else "\n")

    async def _press(self, keys: str) -> None:
        """Like a person, it waits for the program to take a line before it types the next.

        The kernel treats a key by the terminal's mode when it arrives, and a line may change that.
        """
        hurry_at, patience_s = time.monotonic() + _CAREFUL_FOR_S, _READY_WITHIN_S
        for number, found in enumerate(_PIECE.finditer(keys)):
            piece = found[0]
            is_plain = piece.endswith("\n") and len(piece) < _LONG_LINE
            is_careful = number and (not is_plain or time.monotonic() < hurry_at)
            if is_careful and not await self._comes_to_rest(patience_s):
                patience_s = _ECHO_WITHIN_S  # something there stays busy
            elif is_careful and piece == _END_OF_FILE:
                # A program seems at rest while the kernel still has its last line on the way.
                await asyncio.sleep(_ECHO_WITHIN_S)
                await self._comes_to_rest(patience_s)
            # Enter is a carriage return. Typed ahead of `cat`, though, one could end up in a file.
            if self.screen.is_full_screen or not number:
                piece = piece.replace("\n", "\r")
            if self.screen.has_application_arrows:
                piece = _ARROW.sub("\x1bO", piece)
            self._last_output = b""
            await self.shell.write(piece)
            await asyncio.sleep(0)

    async def _comes_to_rest(self, within_s: float) -> bool:
        give_up_at = time.monotonic() + within_s
        if not self._last_output:
            await self._stirs(_ECHO_WITHIN_S)
        while (await self._sandbox.usage()).runnable:
            if time.monotonic() > give_up_at:
                return False
            await self._stirs(_ECHO_WITHIN_S)
        return True

    async def _stirs(self, within_s: float | None) -> bool:
        self._stirred.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(within_s):
                return await self._stirred.wait()
        return False

    async def _watch(self, keys: int) -> None:
        """Draws until the shell ends, or the call has had its share of time or memory."""
        room = self._sandbox.limits.output_kb * 1024 + 4 * keys
        left_s = _DRAWING_S + keys * _DRAWING_A_KEY_S
        output = b""
        try:
            while left_s > 0 and self.screen.unread_size < room:
                started, break_at = time.thread_time(), time.monotonic() + _DRAWING_AT_ONCE_S
                is_drawn = all(time.monotonic() < break_at for _ in self._drawing)
                left_s -= time.thread_time() - started
                self._stirred.set()
                if not is_drawn:
                    await asyncio.sleep(0)
                    continue
                self._last_output = (self._last_output + output)[-len(_PROMPT_END) :]
                if replies := self.screen.take_replies():
                    await self.shell.write(replies)
                if not (output := await self.shell.read()):
                    self.has_ended = True
                    return
                self._drawing = self.screen.drawing(output)
        finally:
            self._stirred.set()
