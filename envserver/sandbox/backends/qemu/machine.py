"""One QEMU process, its monitor, and the port on which `machine/main.c` takes commands."""

import contextlib
import json
import os
import re
import secrets
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from envserver.sandbox.backends.launched.launcher import Launcher
from envserver.sandbox.backends.qemu.hardware import STATE_FD, Hardware
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.programs import Word

DISK, MEMORY = "disk.qcow2", "memory"
# When its channel closes, a machine writes its files out and turns itself off.
TURN_OFF_WITHIN_MS = 15_000
TIMEOUT_S = 120
POLL_S = 0.005
MAX_LINE_BYTES = 64 * 1024


class Machine:
    """Its methods block, and raise SandboxError."""

    def __init__(
        self,
        hardware: Hardware,
        folder: Path,
        options: Sequence[Word],
        *,
        state: Path | None,
        is_kept: bool,
    ) -> None:
        """It runs on the disk in `folder`, from a saved `state` or else from power-on."""
        self._log = folder / "qemu.log"
        self._log.write_bytes(b"")
        # Only a machine that nobody has used yet may write to a file of the host.
        self._console = folder / "console.log" if not is_kept and state is None else None
        self._control, control = socket.socketpair()
        self._monitor, monitor = socket.socketpair()
        self._replies = self._monitor.makefile("rb")
        self._is_restoring = state is not None
        with control, monitor, contextlib.ExitStack() as stack:
            passed = [control.fileno(), monitor.fileno()]
            command = hardware.command(folder / DISK, self._console)
            if state is not None:
                passed.append(stack.enter_context(state.open("rb")).fileno())
                command += ["-incoming", f"fd:{STATE_FD}"]
            grace = ["--grace-ms", TURN_OFF_WITHIN_MS if is_kept else 0]
            options = ["--kind", "plain", "--lock", folder, *grace, *options, "--", *command]
            self.launcher = Launcher(options, passed, self._log)

    def wait_until_up(self, within_s: float) -> None:
        with self._explaining("did not start"):
            self._monitor.settimeout(TIMEOUT_S)
            self._ask("qmp_capabilities")
            if self._is_restoring:
                self._wait_while(lambda: self._ask("query-status")["status"] == "inmigrate")
                self.resume()
            else:
                self._read_ok(within_s)

    def send_command(self, line: str) -> None:
        with self._explaining("did not answer"):
            self._control.sendall(line.encode() + b"\n")
            self._read_ok(TIMEOUT_S)

    def save_and_halt(self, state: Path) -> None:
        """Its disk then goes with that state, and can be copied."""
        self.send_command("sync")
        with self._explaining("could not be saved"), state.open("wb") as file:
            self._ask("stop")
            self._ask("migrate-set-parameters", {"max-bandwidth": 2**40})
            self._ask("getfd", {"fdname": "state"}, file.fileno())
            self._ask("migrate", {"uri": "fd:state"})
            self._wait_while(self._is_migrating)

    def resume(self) -> None:
        with self._explaining("did not go on"):
            self._ask("cont")
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self.send_command(f"wake {seconds} {nanoseconds} {secrets.token_hex(32)}")

    def has_stopped_itself(self) -> bool:
        """For one that has gone: whether QEMU said that the system inside was the cause."""
        self._monitor.settimeout(0)
        with contextlib.suppress(OSError):
            return b'"guest": true' in self._replies.read(MAX_LINE_BYTES)
        return False

    def disconnect(self) -> None:
        """Frees a thread that waits for it."""
        for each in (self._control, self._monitor):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        for each in (self._replies, self._monitor, self._control):
            each.close()

    def _read_ok(self, within_s: float) -> None:
        self._control.settimeout(within_s)
        if self._control.recv(MAX_LINE_BYTES) != b"ok\n":
            raise OSError("it has stopped")

    def _ask(self, command: str, arguments: object = None, fd: int | None = None) -> Any:
        request = json.dumps({"execute": command, "arguments": arguments or {}}).encode()
        socket.send_fds(self._monitor, [request], [fd]) if fd else self._monitor.sendall(request)
        while line := self._replies.readline(MAX_LINE_BYTES):
            reply = json.loads(line)
            if "error" in reply:
                raise OSError(reply["error"]["desc"])
            if "return" in reply:
                return reply["return"]
        raise OSError("QEMU has stopped")

    def _is_migrating(self) -> bool:
        report = self._ask("query-migrate")
        if report["status"] == "failed":
            raise OSError(report.get("error-desc", "QEMU gave no reason"))
        return bool(report["status"] != "completed")

    def _wait_while(self, is_under_way: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while is_under_way():
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
            time.sleep(POLL_S)

    @contextlib.contextmanager
    def _explaining(self, failure: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            logs = filter(os.path.exists, filter(None, (self._log, self._console)))
            text = " ".join(log.read_text(errors="replace") for log in logs)
            words = " ".join(re.sub(r"(?s)(Kernel panic[^\n]*).*", r"\1", text).split())
            cause = f"{error}{f'; it last said: {words[-400:]}' if words else ''}"
            raise SandboxError(f"The virtual machine {failure} ({cause}).") from error
