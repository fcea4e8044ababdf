"""Whether a program printed what was expected. It is decided on the host."""

import re
from decimal import Decimal

from envserver_coding.programs.task import ProgramTask

_NUMBER = re.compile(rb"[-+]?(\d{1,400}(\.\d{0,400})?|\.\d{1,400})([eE][-+]?\d{1,3})?")
_YES_OR_NO = re.compile(rb"\b(?:yes|no)\b", re.IGNORECASE)


def is_right(task: ProgramTask, printed: bytes, expected: bytes) -> bool:
    """Word by word, so that white space does not matter."""
    words, wanted = _words(task, printed), _words(task, expected)
    if words == wanted or len(words) != len(wanted) or not (task.tolerance or task.absolute):
        return words == wanted
    pairs = zip(words, wanted, strict=True)
    return all(word == other or _is_close(task, word, other) for word, other in pairs)


def _words(task: ProgramTask, output: bytes) -> list[bytes]:
    if task.ignore_case == "yes and no":
        return _YES_OR_NO.sub(lambda word: word[0].lower(), output).split()
    return (output.lower() if task.ignore_case else output).split()


def _is_close(task: ProgramTask, word: bytes, wanted: bytes) -> bool:
    if not (_NUMBER.fullmatch(word) and _NUMBER.fullmatch(wanted)):
        return False
    if word.lstrip(b"-").isdigit() and wanted.lstrip(b"-").isdigit():
        # Without a tolerance they may be strings of digits, in which a leading 0 matters.
        return bool(task.tolerance) and int(word) == int(wanted)
    if task.absolute:
        error = abs(Decimal(word.decode()) - Decimal(wanted.decode()))
        return error <= Decimal(repr(task.tolerance))
    return abs(float(word) - float(wanted)) / max(abs(float(wanted)), 1) <= task.tolerance
