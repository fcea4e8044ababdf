"""Stands in for other kernels: `python filters.py NAME COMMAND...` runs under a seccomp filter.

It needs only the standard library, so that any Python on any host can run it.
"""

import ctypes
import errno
import fcntl
import os
import platform
import select
import signal
import socket
import struct
import sys

MOUNT, SECCOMP = {"x86_64": (165, 317), "aarch64": (40, 277)}[platform.machine()]
FIRST_CALL_AFTER_4_18 = 424
LANDLOCK_CREATE_RULESET, LANDLOCK_RESTRICT_SELF = 444, 446
RULESET_BYTES_WITHOUT_SCOPES = 16

LOAD, IF_EQUAL, IF_ABOVE, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x25, 0x35, 0x45, 0x06
NUMBER, SECOND_ARGUMENT = 0, 24
ALLOW, FAIL, NOTIFY = 0x7FFF0000, 0x00050000, 0x7FC00000
SET_MODE_FILTER, NEW_LISTENER = 1, 8
RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1
SET_NO_NEW_PRIVS = 38

# An instruction is a code, how many to skip if true, how many if false, and a value.
FILTERS = {
    "no-landlock": [
        (LOAD, 0, 0, NUMBER),
        (IF_AT_LEAST, 0, 2, LANDLOCK_CREATE_RULESET),
        (IF_ABOVE, 1, 0, LANDLOCK_RESTRICT_SELF),
        (RETURN, 0, 0, FAIL | errno.ENOSYS),
        (RETURN, 0, 0, ALLOW),
    ],
    # RHEL 9 refuses only the scope of signals. A filter cannot read the ruleset, so this refuses
    # any that is long enough to name a scope.
    "misreported-landlock": [
        (LOAD, 0, 0, NUMBER),
        (IF_EQUAL, 0, 3, LANDLOCK_CREATE_RULESET),
        (LOAD, 0, 0, SECOND_ARGUMENT),
        (IF_ABOVE, 0, 1, RULESET_BYTES_WITHOUT_SCOPES),
        (RETURN, 0, 0, FAIL | errno.EINVAL),
        (RETURN, 0, 0, ALLOW),
    ],
    # Only the calls are old. Newer flags of older calls still work, but for seccomp's listener.
    "linux-4.18": [
        (LOAD, 0, 0, NUMBER),
        (IF_AT_LEAST, 0, 1, FIRST_CALL_AFTER_4_18),
        (RETURN, 0, 0, FAIL | errno.ENOSYS),
        (IF_EQUAL, 0, 1, MOUNT),
        (RETURN, 0, 0, NOTIFY),
        (IF_EQUAL, 0, 3, SECCOMP),
        (LOAD, 0, 0, SECOND_ARGUMENT),
        (IF_ANY_BIT, 0, 1, NEW_LISTENER),
        (RETURN, 0, 0, FAIL | errno.EINVAL),
        (RETURN, 0, 0, ALLOW),
    ],
}

libc = ctypes.CDLL(None, use_errno=True)


def install(instructions, flags=0):
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    result = libc.syscall(SECCOMP, SET_MODE_FILTER, flags, program)
    if result < 0 and ctypes.get_errno() == errno.EACCES:  # it lacks CAP_SYS_ADMIN
        libc.prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        result = libc.syscall(SECCOMP, SET_MODE_FILTER, flags, program)
    if result < 0:
        raise OSError(ctypes.get_errno(), "seccomp")
    return result


def install_with_listener(instructions):
    """A filter cannot read a file system's name, so a process outside it looks at each mount."""
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        os.closerange(0, 3)
        refuse_overlays(socket.recv_fds(theirs, 1, 1)[1][0])
        os._exit(0)
    socket.send_fds(ours, [b"."], [install(instructions, NEW_LISTENER)])


def refuse_overlays(listener):
    """Until no process has the filter. A parent that has left root could not signal this one."""
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while not waiting.poll()[0][1] & select.POLLHUP:
        request = bytearray(80)
        try:
            fcntl.ioctl(listener, RECEIVE, request)
            identity, pid, kind = struct.unpack_from("QI36xQ", request)
            answer = (-errno.EPERM, 0) if text_at(pid, kind) == b"overlay" else (0, CONTINUE)
            fcntl.ioctl(listener, SEND, struct.pack("QqiI", identity, 0, *answer))
        except (FileNotFoundError, ProcessLookupError):  # the caller was killed meanwhile
            continue


def text_at(pid, address):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return address and os.pread(memory.fileno(), 8, address).partition(b"\0")[0]


if __name__ == "__main__":
    _, name, *command = sys.argv
    (install_with_listener if name == "linux-4.18" else install)(FILTERS[name])
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(command[0], command)
