"""A problem's statement, prepared for searching."""

import functools
import re

_MARKUP = str.maketrans(
    "\u2212\u2013\u2019⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "--'-0123456789", '$"`*\u201c\u201d\u00ab\u00bb'
)
_EXAMPLES = re.compile(r"^\W*(?:examples?|samples?)(?: (?:input|tests?))?[\W\d]*$", re.MULTILINE)
_OUTPUT = re.compile(r"^\W*output(?: format)?\W*$", re.MULTILINE)


class Statement:
    """Each part is in lower case, on one line, and without quotation marks and dollar signs."""

    def __init__(self, text: str) -> None:
        self._lines = text.lower().translate(_MARKUP).replace("<sup>", "^")
        self.whole = " ".join(self._lines.split())

    @functools.cached_property
    def before_examples(self) -> str:
        return " ".join(_EXAMPLES.split(self._lines, maxsplit=1)[0].split())

    @functools.cached_property
    def on_output(self) -> str:
        """The section that describes the output. Empty if there is none."""
        _, *sections = _OUTPUT.split(_EXAMPLES.split(self._lines, maxsplit=1)[0], maxsplit=1)
        return " ".join("".join(sections).split())

    def sentences_with(self, *words: str) -> list[str]:
        return [each for each in self._sentences if any(word in each for word in words)]

    @functools.cached_property
    def _sentences(self) -> list[str]:
        # In pieces that overlap, so that no pattern's cost grows faster than the text.
        return [
            each[start : start + 600]
            for each in self.whole.split(". ")
            for start in range(0, max(len(each) - 200, 1), 400)
        ]
