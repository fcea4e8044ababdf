"""The built-in formats of rows. An entry point in `envserver.task_formats` names the list."""

from envserver import TaskFormat
from envserver_coding.functions.formats import (
    acecode,
    bigcodebench,
    classeval,
    evalplus,
    evalplus_export,
    humaneval,
    kodcode,
    leetcode,
    mbpp,
    own,
)
from envserver_coding.kernels import task as kernels
from envserver_coding.programs import formats as programs
from envserver_coding.repair import formats as repairs

# The most specific format wins. Where none is, as for EvalPlus and HumanEval, the earlier one does.
FORMATS: tuple[TaskFormat, ...] = (
    repairs.FORMAT,
    kernels.FORMAT,
    *programs.FORMATS,
    own.FORMAT,
    evalplus.FORMAT,
    *evalplus_export.FORMATS,
    *bigcodebench.FORMATS,
    *kodcode.FORMATS,
    leetcode.FORMAT,
    classeval.FORMAT,
    acecode.FORMAT,
    humaneval.FORMAT,
    mbpp.SANITIZED,
    mbpp.FULL,
)
