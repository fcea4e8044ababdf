"""Finds a kernel in an answer."""

import re

from envserver_coding.kernels.task import KernelTask
from envserver_coding.reading.choosing import (
    final_version,
    is_quoted,
    without_cut_quotation,
)
from envserver_coding.reading.functions import functions_in
from envserver_coding.reading.other_code import joined, lacks_from, passages_in

# An empty body is the starter's.
_DEFINITION = re.compile(r"\bkernel\s*+\([^()]*+\)\s*+\{(?!\s*+\})")


def kernel_in(task: KernelTask, answer: str, written: str) -> str | None:
    """None if the agent's file stands."""
    if task.language == "triton":
        return functions_in(answer, ["launch"], written, prompt=task.prompt)
    passages = passages_in(without_cut_quotation(answer, written))
    versions = [each for each in passages if _DEFINITION.search(each.code)]
    final = final_version(versions, [task.prompt])
    if final is None:
        return None
    code = joined(final, passages, versions)
    is_remark = final.is_outline or not final.may_replace_file or is_quoted(code, written)
    if (is_remark or lacks_from(code, written)) and written not in ("", task.files[task.file]):
        return None
    # A reply may take the file's headers for granted.
    return "".join(re.findall(r"^#include <.*\n", written, re.MULTILINE)) + code
