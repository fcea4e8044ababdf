"""LiveCodeBench. Its private cases are a pickled text, which is read without unpickling."""

import base64
import json
import pickletools
import zlib

from envserver import Row, Task, TaskFormat
from envserver_coding.programs.formats.either import task_of
from envserver_coding.programs.formats.published import (
    Published,
    function_in_metadata,
    level_among,
)
from envserver_coding.rows import optional_text

TIME_S = 6.0
MOST_UNPACKED_MIB = 512
_TEXTS = {"UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"}
_FRAMING = {"PROTO", "FRAME", "MEMOIZE", "PUT", "BINPUT", "STOP"}


def parse(row: Row) -> Task:
    given = Published(
        statement=row.text("question_content"),
        statement_field="question_content",
        tests=_cases_in(row, "public_test_cases") + _cases_in(row, "private_test_cases"),
        tests_field="public_test_cases",
        time_limit_s=TIME_S,
        starter=optional_text(row, "starter_code") or "",
        function=function_in_metadata(row),
    )
    return task_of(row, given)


def identify(row: Row) -> dict[str, object]:
    level = level_among(row, "easy", "medium", "hard")
    return {"id": optional_text(row, "question_id"), "level": level}


def _cases_in(row: Row, field: str) -> list[object]:
    cases = row.nested(field) if field in row else []
    if isinstance(cases, str):
        try:
            cases = json.loads(_text_in_pickle(_inflated(base64.b64decode(cases))))
        except (ValueError, zlib.error) as error:
            raise row.error(field, f"is neither JSON nor a packed text of it: {error}") from error
    if not isinstance(cases, list):
        raise row.error(field, f"expected a list of cases, found {cases!r:.60}")
    return cases


def _inflated(packed: bytes) -> bytes:
    """It is measured first, so that too large a text takes no memory."""
    inflater, rest = zlib.decompressobj(), packed
    for _ in range(MOST_UNPACKED_MIB // 16):
        if not inflater.decompress(rest, 16 * 1024 * 1024) or inflater.eof:
            return zlib.decompress(packed)
        rest = inflater.unconsumed_tail
    raise ValueError(f"it unpacks to more than {MOST_UNPACKED_MIB} MiB")


def _text_in_pickle(data: bytes) -> str:
    texts = []
    for count, (operation, argument, _) in enumerate(pickletools.genops(data)):
        if operation.name in _TEXTS:
            texts.append(str(argument))
        elif operation.name not in _FRAMING or count > len(_FRAMING):
            raise ValueError(f"its pickle holds more than a text ({operation.name})")
        if len(texts) > 1:
            raise ValueError("its pickle holds more than one text")
    return "".join(texts)


FORMAT = TaskFormat(
    "LiveCodeBench", ("question_content", "public_test_cases"), parse, identify=identify
)
