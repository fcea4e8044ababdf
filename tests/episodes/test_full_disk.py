"""A full disk is the host's fault, unless the agent has filled it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.programs import need_program


@pytest.mark.slow
def test_on_small_file_systems_in_a_mount_namespace_of_their_own(tmp_path):
    unshare = [need_program("unshare", "util-linux"), "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("only root can mount a file system")
    cases = Path(__file__).with_name("full_disk_cases.py")
    command = [*unshare, sys.executable, "-m", "pytest", cases, f"--basetemp={tmp_path}/cases"]
    variables = os.environ | {"OUTER_MOUNTS": os.readlink("/proc/self/ns/mnt")}
    result = subprocess.run(command, capture_output=True, text=True, env=variables)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    "command",
    [
        "echo No space left on device, Disk quota exceeded, Input/output error >&2; exit 1",
        "echo 6 > /dev/full",
        "head -c 20M /dev/zero > /dev/shm/big",
        "head -c 3M /dev/zero > big; head -c 3M /dev/zero > bigger",
    ],
)
async def test_an_agent_cannot_feign_it(begin, command):
    playing = await begin(memory_mb=64, disk_mb=2)
    assert (await playing.bash(command)).observation.result.exit_code
    assert (await playing.call("submit", answer="7")).reward == 0


async def test_a_disk_that_has_room_and_takes_no_writes_is_at_fault(playing, monkeypatch):
    """As with a quota or a failing disk, neither of which a test can count on making."""

    def fail(descriptor):
        raise OSError(5, "Input/output error")

    with monkeypatch.context() as failing:
        failing.setattr(os, "fsync", fail)
        await playing.bash("echo total: Input/output error >&2")
    assert (await playing.call("submit")).reward is None
