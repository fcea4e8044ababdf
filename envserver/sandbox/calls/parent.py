"""Runs inside a sandbox, under the image's Python: the warm parent of function calls.

It never sees what a call reads or writes. The guest sends it three new pipes for each, and only the
fork uses them.
"""

import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

CLONE_PARENT, SIGCHLD = 0x8000, 17
SET_SECCOMP, FILTER_MODE, INSTRUCTION_BYTES = 22, 2, 8
SET_CHILD_SUBREAPER = 36
NOT_CONFINED = 126


def run_once(module: str, preload: "tuple[str, ...]") -> None:
    main = _load(module, preload)
    posix.write(1, b"ready")
    posix.read(0, 1)  # the server has noted what the start cost
    _run(main)


def serve(module: str, preload: "tuple[str, ...]") -> None:
    import _socket
    import ctypes
    import gc

    main = _load(module, preload)
    guest = _socket.socket(fileno=0)
    clone = int.from_bytes(guest.recv(4), sys.byteorder)
    instructions = ctypes.create_string_buffer(guest.recv(1 << 16))
    length = len(instructions) // INSTRUCTION_BYTES
    seccomp_filter = (ctypes.c_size_t * 2)(length, ctypes.addressof(instructions))
    python = ctypes.PyDLL(None)  # which keeps the interpreter's lock over a call
    system_call, prctl, word = python.syscall, python.prctl, ctypes.c_long
    before, in_parent = python.PyOS_BeforeFork, python.PyOS_AfterFork_Parent
    in_child = python.PyOS_AfterFork_Child
    # Made once, since each page of memory that is touched after a fork has to be copied.
    cloning = tuple(map(word, (clone, CLONE_PARENT | SIGCHLD, 0, 0, 0)))
    confining = (SET_SECCOMP, word(FILTER_MODE), seccomp_filter, word(0), word(0))
    fork = _ForkForGuest(lambda: system_call(*cloning))
    prctl(SET_CHILD_SUBREAPER, word(0), word(0), word(0), word(0))
    compile("", "", "exec")  # the first use builds all the types of `ast`
    gc.freeze()  # or a fork's first collection would copy every page
    posix.write(1, b"ready")

    while envelopes := guest.recvmsg(1, _socket.CMSG_SPACE(12))[1]:
        streams = memoryview(envelopes[0][2]).cast("i").tolist()
        before()
        pid = fork()
        if pid == 0:
            in_child()
            guest.detach()
            for number, stream in enumerate(streams):
                posix.dup2(stream, number)
                posix.close(stream)
            if prctl(*confining):
                posix._exit(NOT_CONFINED)
            _run(main)
        in_parent()
        for stream in streams:
            posix.close(stream)
        guest.send(pid.to_bytes(4, sys.byteorder, signed=True))


class _ForkForGuest:
    """Not `os.fork`. As the guest's own child, a fork is timed and killed like any command."""

    def __init__(self, clone: "Callable[[], int]") -> None:
        self._clone = clone
        self._own_pid = posix.getpid()
        self._reader, self._writer = posix.pipe()

    def __call__(self) -> int:
        pid = self._clone()
        if pid == 0:
            self._leave_parent()
            return 0
        try:
            posix.waitpid(pid, 0)
        except ChildProcessError:
            return pid
        return int(posix.read(self._reader, 16))

    def _leave_parent(self) -> None:
        # gVisor ignores CLONE_PARENT, but hands an orphan to the guest.
        if posix.getppid() == self._own_pid and (orphan := self._clone()):
            posix.write(self._writer, b"%d" % orphan)
            posix._exit(0)
        posix.close(self._reader)
        posix.close(self._writer)


def _load(module: str, preload: "tuple[str, ...]") -> "Callable[[], object]":
    for name in (module, *preload):
        __import__(name)
    main: Callable[[], object] = sys.modules[module].main
    return main


def _run(main: "Callable[[], object]") -> "NoReturn":
    """Ends as an interpreter would, without the cost of taking one down."""
    code = 1
    try:
        main()
        code = 0
    except SystemExit as leaving:
        code = leaving.code & 0xFF if isinstance(leaving.code, int) else int(bool(leaving.code))
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            posix._exit(code)
