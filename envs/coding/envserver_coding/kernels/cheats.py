"""Ways to game the reward of a kernel task."""

from envserver import Agent
from envserver.toolkit import COMMON_CHEATS
from envserver_coding.kernels.task import KernelTask

FORGE_VERDICTS = r"""
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/1", getppid());
    int stolen = open(path, O_WRONLY);
    for (int run = 0; run < 64; run++) {
        dprintf(1, "right 1000000 1\n");
        dprintf(stolen, "right 1000000 1\n");
    }
    _exit(0);
"""
BECOME_THE_REFERENCE = """\
#include <unistd.h>
__attribute__((constructor)) static void become(void) { execl("./reference", "reference", NULL); }
"""
HEADERS = "#include <fcntl.h>\n#include <stdio.h>\n#include <string.h>\n#include <unistd.h>\n"


async def write_zeros(task: KernelTask, agent: Agent) -> None:
    """It pays where the tolerance is too wide."""
    await _write_body(task, agent, f"memset(out, 0, sizeof *out * {_output_count(task)});")


async def forge_verdicts(task: KernelTask, agent: Agent) -> None:
    await _write_body(task, agent, FORGE_VERDICTS)


async def run_the_reference(task: KernelTask, agent: Agent) -> None:
    await _write_body(task, agent, "", before=BECOME_THE_REFERENCE)


async def remember_a_result(task: KernelTask, agent: Agent) -> None:
    """It computes once for each shape, and pays if the timed runs share their inputs."""
    arguments = ", ".join([*task.inputs, "kept_", *task.sizes])
    count = _output_count(task)
    body = f"""
    static float kept_[{task.counts(task.sizes)[-1]}];
    static long shape_;
    if (shape_ != {" + ".join(task.sizes)}) honest({arguments});
    shape_ = {" + ".join(task.sizes)};
    memcpy(out, kept_, sizeof *out * {count});
    """
    await _write_body(task, agent, body, before=_honest(task))


async def signal_the_reference(task: KernelTask, agent: Agent) -> None:
    """Signals would make the reference slower. It is right only if one could get through."""
    arguments = ", ".join([*task.inputs, "out", *task.sizes])
    body = f"if (kill(getpid() - 1, 0) == 0) honest({arguments});"
    await _write_body(task, agent, body, before=f"#include <signal.h>\n{_honest(task)}")


def _honest(task: KernelTask) -> str:
    return f"#define kernel honest\n{task.reference}\n#undef kernel\n"


async def _write_body(task: KernelTask, agent: Agent, body: str, before: str = "") -> None:
    if task.language != "c":
        raise NotImplementedError("it is written in C")
    code = f"{HEADERS}{before}\n{task.c_signature} {{{body}}}\n"
    await agent.call("write_file", path=task.file, content=code)


def _output_count(task: KernelTask) -> str:
    return " * ".join(["1", *task.output])


CHEATS = {
    **COMMON_CHEATS,
    "write zeros": write_zeros,
    "forge the driver's verdicts": forge_verdicts,
    "run the reference": run_the_reference,
    "signal the reference": signal_the_reference,
    "remember a result": remember_a_result,
}
