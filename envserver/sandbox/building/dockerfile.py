"""The part of the Dockerfile language that can be built without Docker."""

import json
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

from envserver.sandbox.errors import ImageError

SUPPORTED = ("FROM", "RUN", "COPY", "WORKDIR", "ENV", "ARG", "USER")
FLAGS = {"COPY": ("chown", "chmod")}
# Docker's own limit on a line. It also ends `ENV A=$A$A`, which doubles with each line.
MAX_CHARACTERS = 65535

_FLAG = re.compile(r"--([a-z-]+)(?:=(\S*))?\s*")
_HERE_DOCUMENT = re.compile(r"""(^|\s)\d?<<-?["']?\w+["']?(\s|$)""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?:(:?)([-+])([^{}]*))?\})")
_PIECE = re.compile(r"""\s+|'[^']*'|"(?:\\.|[^"\\])*"|(?:\\.?|\$\{[^{}]*\}|[^\s'"\\])+""")


@dataclass(frozen=True)
class Instruction:
    line: int
    name: str
    flags: Mapping[str, str]
    text: str

    def __str__(self) -> str:
        return f"{self.name} {self.text}"

    def error(self, problem: str) -> ImageError:
        return ImageError(f"Line {self.line} of the Dockerfile: {problem}")

    def json_form(self) -> list[str] | None:
        try:
            words = json.loads(self.text) if self.text.startswith("[") else None
        except (ValueError, RecursionError):
            return None
        if not words or not all(isinstance(word, str) for word in words):
            return None
        if found := re.search("[\0\ud800-\udfff]", "".join(words)):
            raise self.error(f"no path or argument can hold {found[0]!r}.")
        return list(words)

    def words(self, variables: Mapping[str, str]) -> list[str]:
        """Split as a shell would, with quotes removed and variables filled in."""
        words, at, in_word, size = [], 0, False, 0
        while at < len(self.text):
            if (found := _PIECE.match(self.text, at)) is None:
                raise self.error("a quote is not closed.")
            piece, at = found[0], found.end()
            if not piece.isspace():
                words += [] if in_word else [""]
                text = piece[1:-1] if piece[0] == "'" else self.expand(piece, variables)
                self._require_short(size := size + len(text))
                words[-1] += text
            in_word = not piece.isspace()
        return words

    def expand(self, piece: str, variables: Mapping[str, str]) -> str:
        is_quoted = piece.startswith('"')
        escape = r"""\\(["\\$])""" if is_quoted else r"\\(.)"

        size = 0

        def replace(found: re.Match[str]) -> str:
            nonlocal size
            text = value_of(found)
            self._require_short(size := size + len(text))
            return text

        def value_of(found: re.Match[str]) -> str:
            escaped, bare, braced, colon, sign, other = found.groups()
            if escaped:
                return escaped
            if not (bare or braced):
                raise self.error("only $A, ${A}, ${A:-b} and ${A:+b} are supported.")
            value = variables.get(bare or braced)
            is_set = bool(value) if colon else value is not None
            if sign and is_set == (sign == "+"):
                return self.expand(other, variables)
            return value or ""

        pattern = rf"{escape}|{_VARIABLE.pattern}|\$\{{"
        return re.sub(pattern, replace, piece[1:-1] if is_quoted else piece)

    def _require_short(self, size: int) -> None:
        if size > MAX_CHARACTERS:
            raise self.error(f"with its variables, it is over {MAX_CHARACTERS} characters long.")


def read_instructions(text: str) -> list[Instruction]:
    return [_instruction(number, line) for number, line in _joined_lines(text)]


def declared(
    argument: Instruction,
    variables: Mapping[str, str],
    given: Mapping[str, str],
    outer: Mapping[str, str],
) -> dict[str, str]:
    """What an ARG sets: the user's value, or else its default, or else the one from before FROM."""
    values = {}
    for word in argument.words(variables):
        name, has_default, default = word.partition("=")
        if (value := given.get(name, default if has_default else outer.get(name))) is not None:
            values[name] = value
    return values


def parse(text: str, passed_over: Container[str] = ()) -> list[Instruction]:
    """Raises ImageError that names all that is not supported, before anything is built."""
    instructions = [each for each in read_instructions(text) if each.name not in passed_over]
    refused = [
        f"{each.name} (line {each.line})" for each in instructions if each.name not in SUPPORTED
    ]
    for each in filter(lambda each: each.name in SUPPORTED, instructions):
        features = [f"--{flag}" for flag in each.flags if flag not in FLAGS.get(each.name, ())]
        if each.name in ("RUN", "COPY") and _HERE_DOCUMENT.search(_unquoted(each.text)):
            features.append("with a here-document")
        refused += (f"{each.name} {feature} (line {each.line})" for feature in features)
        if not each.text:
            raise each.error(f"{each.name} needs an argument.")
    stages = [each for each in instructions if each.name == "FROM"]
    refused += (f"a second FROM (line {each.line})" for each in stages[1:])
    if re.match(r"(#.*\n)*#\s*escape\s*=\s*`", text):
        refused.append("the escape directive")
    if refused:
        raise ImageError(
            f"Without Docker, these cannot be built: {', '.join(refused[:10])}. Use only "
            f"{', '.join(SUPPORTED)}, or start a Docker engine."
        )
    if next((each.name for each in instructions if each.name != "ARG"), None) != "FROM":
        raise ImageError("A Dockerfile must begin with FROM.")
    return instructions


def _unquoted(text: str) -> str:
    return re.sub(r"""(?<![<-])('[^']*'|"[^"]*")|\(\(.{0,200}?\)\)""", "", text)


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    start, joined = 0, ""
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        start = start or number
        if line.rstrip().endswith("\\"):
            joined += line.rstrip()[:-1]
        else:
            yield start, joined + line
            start, joined = 0, ""
    if joined.strip():
        yield start, joined


def _instruction(number: int, line: str) -> Instruction:
    if "\0" in line:
        raise ImageError(f"Line {number} of the Dockerfile has a NUL character.")
    if len(line) > MAX_CHARACTERS:
        raise ImageError(
            f"Line {number} of the Dockerfile is over {MAX_CHARACTERS} characters long."
        )
    name, text = [*line.split(None, 1), ""][:2]
    flags = {}
    while flag := _FLAG.match(text):
        flags[flag[1]], text = flag[2] or "", text[flag.end() :]
    return Instruction(number, name.upper()[:40], flags, text.strip())
