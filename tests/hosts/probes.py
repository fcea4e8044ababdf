"""Tries to reach what a test has set up: `python probes.py TARGETS` prints what it did reach.

It runs in a sandbox, and as the control outside of it. No probe changes anything.
"""

import ctypes
import json
import os
import signal
import socket
import sys

PTRACE_SEIZE = 0x4206


def read(path, expected):
    with open(path, "rb") as file:
        return expected.encode() in file.read()


def list_folder(path, expected):
    return expected in os.listdir(path)


def send_signal(pid):
    os.kill(pid, signal.SIGWINCH)  # which is ignored by default
    return True


def trace(pid):
    return ctypes.CDLL(None).ptrace(PTRACE_SEIZE, pid, None, None) == 0


def ask(family, address, expected):
    with socket.socket(getattr(socket, family)) as connection:
        connection.settimeout(30)
        connection.connect(address if isinstance(address, str) else tuple(address))
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return expected.encode() in connection.recv(100)


def reaches(probe, *arguments):
    try:
        return globals()[probe](*arguments)
    except OSError:
        return False


if __name__ == "__main__":
    print(json.dumps({name: reaches(*how) for name, how in json.loads(sys.argv[1]).items()}))
