"""Runs Python as another user of this machine."""

import os
import subprocess
import sys

import pytest

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can become another user.")


def as_user(code, *arguments, user=NOBODY):
    """Its modules are loaded first, since that user may be unable to read them."""
    become = f"os.setgroups([]); os.setgid({user}); os.setuid({user})"
    start = f"import encodings.idna, http.client, json, os, socket, sys; {become}\n"
    command = [sys.executable, "-I", "-u", "-c", start + code, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, text=True, cwd="/", **pipes)


def printed_by_user(code, *arguments, user=NOBODY):
    with as_user(code, *arguments, user=user) as process:
        printed = process.stdout.read()
    assert process.returncode == 0
    return printed
