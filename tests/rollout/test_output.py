"""What a command prints is whole, however its pipe behaves."""

import fcntl
import os
import signal
import struct
import subprocess
import sys
import termios

import pytest

from tests.command_line import variables
from tests.leftovers import wait_for

# A handler, as an event loop leaves one, lets a signal cut a write short.
COMMAND = (
    "import signal; signal.signal(signal.SIGUSR1, lambda *_: None)\n"
    "from envserver.cli import main; main()"
)
QUERY = "SELECT 'é' || repeat('x', 99) AS text FROM range(2000)"


def waiting_in(pipe):
    return struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "unbuffered", "blocking"),
    [
        ("--json", "1", True),
        ("--json", "", False),
        ("--csv", "1", False),
        ("", "1", False),
    ],
)
def test_output_is_whole_in_a_full_pipe(tmp_path, form, unbuffered, blocking):
    (tmp_path / "journal").mkdir()
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writing, blocking)
    command = [sys.executable, "-c", COMMAND, "lake", "sql", QUERY, *form.split()]
    environment = variables(tmp_path, PYTHONUNBUFFERED=unbuffered)
    with subprocess.Popen(command, stdout=writing, env=environment) as process:
        os.close(writing)
        with open(reading, "rb") as pipe:
            wait_for(lambda: waiting_in(pipe) > 3900 or process.poll() is not None, within_s=60)
            process.send_signal(signal.SIGUSR1)
            printed = pipe.read().decode()
    assert (printed.count("é" + "x" * 99), process.returncode) == (2000, 0)
