"""The launcher may be root, so it must not kill a process that has taken over a sandbox's pid."""

import signal
import subprocess

import pytest

from tests.programs import need_program
from tests.sandbox.support import GUEST_SOURCES

# No test can make the kernel reuse an id at the right instant, so a /proc of files stands in. It
# gives way to a second one once the first has been read.
DRIVER = """
#include <fcntl.h>
#include <stdlib.h>
#include "tree.c"

void *resize(void *memory, size_t size) { return realloc(memory, size); }
void die(const char *what) { (void)what, abort(); }

int main(int count, char **words) {
    pid_t root = atoi(words[1]);
    struct table table = {0};
    hosts_root = open(words[2], O_PATH);
    add_children(&table, root, root);
    hosts_root = open(words[3], O_PATH);
    for (size_t i = 0; i < table.count; i++) add_children(&table, root, table.rows[i].pid);
    for (size_t i = 0; i < table.count; i++) kill_unless_replaced(&table.rows[i]);
}
"""
ROOT, PARENT, STRANGER = range(1 << 23, (1 << 23) + 3)  # no process has them
CANARY = None


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    program = tmp_path_factory.mktemp("tree") / "driver"
    command = [need_program("gcc"), "-D_GNU_SOURCE", f"-I{GUEST_SOURCES[0].parent}", "-xc", "-"]
    subprocess.run([*command, "-o", program], input=DRIVER.encode(), check=True)
    return program


def write_proc(top, canary, rows):
    """Each row has a process, the one that lists it, its own parent, and when it started."""
    for pid, lister, parent, started in rows:
        pid = pid or canary
        (task := top / f"proc/{lister}/task/{lister}").mkdir(parents=True)
        (task / "children").write_text(f"{pid} ")
        (folder := top / f"proc/{pid}").mkdir()
        (folder / "stat").write_text(f"{pid} (sleep) S {parent} {'0 ' * 15}1 0 {started} 0 0")
    return top


OURS, THEIRS = (PARENT, ROOT, ROOT, 1), (PARENT, STRANGER, STRANGER, 2)
BELOW = (CANARY, PARENT, PARENT, 3)


@pytest.mark.parametrize(
    ("first", "second", "ended_by"),
    [
        ([OURS], [OURS, BELOW], signal.SIGKILL),
        ([(CANARY, ROOT, STRANGER, 2)], [(CANARY, STRANGER, STRANGER, 2)], signal.SIGTERM),
        ([(CANARY, ROOT, ROOT, 1)], [(CANARY, STRANGER, STRANGER, 2)], signal.SIGTERM),
        ([OURS], [THEIRS, BELOW], signal.SIGTERM),
    ],
    ids=["none", "once it is listed", "once it is read", "its parent's"],
)
def test_a_process_is_spared_if_an_id_is_reused(driver, tmp_path, first, second, ended_by):
    with subprocess.Popen(["sleep", "100"]) as canary:
        try:
            before = write_proc(tmp_path / "first", canary.pid, first)
            after = write_proc(tmp_path / "second", canary.pid, second)
            subprocess.run([driver, str(ROOT), before, after], check=True)
        finally:
            canary.terminate()
    assert canary.returncode == -ended_by
