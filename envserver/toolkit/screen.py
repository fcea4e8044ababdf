"""What a terminal shows, as text. pyte draws it; this adds what pyte lacks of an xterm.

The output is hostile. So pyte gets only sequences that it knows, a few at a time.
"""

import codecs
import os
import re
from collections.abc import Iterator
from typing import Any, ClassVar

import pyte
from pyte.screens import Margins
from wcwidth import wcwidth

ROWS, COLUMNS = 40, 120  # as `Sandbox.spawn` makes a terminal
_WHOLE = Margins(0, ROWS - 1)
_TAB = 8
_ALTERNATE_SCREEN = {47, 1047, 1049}
_APPLICATION_ARROWS, _ORIGIN, _AUTOWRAP = 1, 6, 7
_MAX_IN_A_CELL = 8
_MAX_REPLY_CHARACTERS = 256
_BYTES_READ_AT_ONCE, _CHARACTERS_DRAWN_AT_ONCE = 32 * 1024, 64

# The group is what is drawn. Colours, titles and the like are dropped, and so is what is unknown.
_CONTROL = re.compile(
    r"(\x1b(?:\[(?:\d{0,9}[@A-GJ-MPSTXZ`a-egn]|\d{0,9}(?:;\d{0,9})?[Hfr]|\??[\d;]{1,40}[hl])"
    r"|[78DEHMc]|[()][0B]))"
    r"|\x1b(?:\[[0-?]*+[ -/]*+[@-~]?|[\]PX^_][^\x07\x1b]*+|[ -/]*+[0-~])"
    r"|[\x00-\x07\x10-\x1f\x7f-\x9f]",
    re.ASCII,
)
_UNFINISHED = re.compile(
    r"\x1b(?:\[[0-?]{0,200}[ -/]{0,4}|[ -/]{0,4})\Z|(\x1b[\]PX^_])[^\x07\x1b]*+\Z"
)
_PLAIN_LINES = re.compile(r"(?<=\n)(?:[^\x00-\x08\n-\x1f]*+\r\n)++")


class _Row(dict[int, pyte.screens.Char]):
    """A cell that was never written is absent."""

    wraps = False

    def __missing__(self, _: int) -> pyte.screens.Char:
        return pyte.screens.Char(" ")

    def text(self) -> str:
        cells = [self[x].data for x in range(min(max(self, default=-1) + 1, COLUMNS))]
        for x in (x for x, cell in enumerate(cells) if cell == "\t"):
            skipped = range(x + 1, min(x - x % _TAB + _TAB, len(cells)))
            if any(each in self for each in skipped):
                cells[x] = " "
            else:
                cells[skipped.start : skipped.stop] = [""] * len(skipped)
        return "".join(cells)


class _Xterm(pyte.Screen):
    def __init__(self) -> None:
        self.scrolled: list[str] = []
        self.scrolled_size = 0
        self.replies = ""
        self.was_redrawn = False
        self.main_rows: dict[int, Any] | None = None
        """Put aside while a full-screen program has the alternate screen."""
        self._is_drawing = False
        self._last_drawn = " "
        super().__init__(COLUMNS, ROWS)
        self.buffer.default_factory = _Row  # type: ignore[attr-defined]
        self.margins, self.was_redrawn = _WHOLE, False

    def row(self, y: int) -> _Row:
        return self.buffer[y]  # type: ignore[return-value]

    def line(self, y: int) -> str:
        """With its newline, unless it goes on in the next row."""
        return self.row(y).text() + ("" if self.row(y).wraps else "\n")

    def scroll_off(self, text: str) -> None:
        self.scrolled.append(text)
        self.scrolled_size += len(text)

    def reset(self) -> None:
        self.main_rows, self.was_redrawn = None, True
        super().reset()
        self.margins = _WHOLE

    def draw(self, data: str) -> None:
        self._is_drawing = True
        # pyte drops all that follows a character of no width.
        for piece in [data] if data.isascii() else data:
            if wcwidth(piece[0]) > 0:
                super().draw(piece)
                self._last_drawn = piece[-1]
            else:
                self._add_to_last_cell(piece)
        self._is_drawing = False

    def _add_to_last_cell(self, mark: str) -> None:
        row, x = self.row(self.cursor.y), max(self.cursor.x - 1, 0)
        row[x] = row[x]._replace(data=(row[x].data + mark)[:_MAX_IN_A_CELL])

    def tab(self) -> None:
        """It is remembered, so that a Makefile reads as it is."""
        if self.cursor.x < COLUMNS - _TAB:
            self.row(self.cursor.y).setdefault(self.cursor.x, pyte.screens.Char("\t"))
            super().tab()
        elif self.cursor.x < COLUMNS:
            super().tab()

    def linefeed(self) -> None:
        self.row(self.cursor.y).wraps = self._is_drawing
        super().linefeed()

    def next_line(self) -> None:
        self.carriage_return()
        self.linefeed()

    def index(self) -> None:
        top, bottom = self._region()
        if self.cursor.y == bottom and top == 0 and self.main_rows is None:
            self.scroll_off(self.line(0))
        super().index()

    def scroll_up(self, count: int = 0) -> None:
        y, self.cursor.y = self.cursor.y, self._region().bottom
        for _ in range(min(count or 1, ROWS)):
            self.index()
        self.cursor.y = y

    def scroll_down(self, count: int = 0) -> None:
        y, self.cursor.y = self.cursor.y, self._region().top
        for _ in range(min(count or 1, ROWS)):
            self.reverse_index()
        self.cursor.y = y

    def delete_lines(self, count: int | None = None) -> None:
        for y in range(ROWS):  # pyte would not move a row that was never touched
            self.row(y)
        super().delete_lines(count)

    def repeat(self, count: int = 0) -> None:
        self.draw(self._last_drawn * min(count or 1, COLUMNS))

    def back_tab(self, count: int = 0) -> None:
        self.cursor.x = max(-(-self.cursor.x // _TAB) - (count or 1), 0) * _TAB

    def cursor_position(self, line: int | None = None, column: int | None = None) -> None:
        self.was_redrawn |= self.main_rows is None
        super().cursor_position(line, column)

    def erase_in_line(self, how: int = 0, private: bool = False) -> None:
        row, x = self.row(self.cursor.y), self.cursor.x
        for each in [each for each in row if (each >= x, each <= x, True)[min(how, 2)]]:
            del row[each]
        row.wraps &= how == 1

    def erase_in_display(self, how: int = 0, *_: Any, **__: Any) -> None:
        y = self.cursor.y
        for each in {0: range(y + 1, ROWS), 1: range(y), 2: range(ROWS)}.get(how, ()):
            self.buffer.pop(each, None)
        if how < 2:
            self.erase_in_line(how)

    def save_cursor(self) -> None:
        self.savepoints.clear()
        super().save_cursor()

    def restore_cursor(self) -> None:
        super().restore_cursor()
        self.save_cursor()

    def set_mode(self, *modes: int, **kwargs: Any) -> None:
        if kwargs and _ALTERNATE_SCREEN & set(modes) and self.main_rows is None:
            self.main_rows, self._main_cursor = dict(self.buffer), (self.cursor.x, self.cursor.y)
            self.buffer.clear()
        super().set_mode(*_known(modes, kwargs), **kwargs)

    def reset_mode(self, *modes: int, **kwargs: Any) -> None:
        if kwargs and _ALTERNATE_SCREEN & set(modes) and self.main_rows is not None:
            self.buffer.clear()
            self.buffer.update(self.main_rows)
            self.main_rows, (self.cursor.x, self.cursor.y) = None, self._main_cursor
        super().reset_mode(*_known(modes, kwargs), **kwargs)

    def set_margins(self, top: int | None = None, bottom: int | None = None) -> None:
        """They are never None, which pyte does not expect in origin mode."""
        super().set_margins(top or 1, bottom or ROWS)

    def write_process_input(self, data: str) -> None:
        if len(self.replies) < _MAX_REPLY_CHARACTERS:
            self.replies += data

    def _region(self) -> Margins:
        return self.margins or _WHOLE


def _known(modes: tuple[int, ...], private: object) -> set[int]:
    """Others would change the screen's size or its colours."""
    known = {_APPLICATION_ARROWS, _ORIGIN, _AUTOWRAP} if private else {pyte.modes.IRM}
    return known.intersection(modes)


class _Parser(pyte.Stream):
    escape: ClassVar = {**pyte.Stream.escape, "E": "next_line"}  # type: ignore[misc]
    csi: ClassVar = {  # type: ignore[misc]
        **pyte.Stream.csi,
        "S": "scroll_up",
        "T": "scroll_down",
        "Z": "back_tab",
        "`": "cursor_to_column",
        "b": "repeat",
    }


class Screen:
    def __init__(self) -> None:
        self._xterm = _Xterm()
        self._parser = _Parser(self._xterm)
        self._parser.use_utf8 = False  # or it ignores the characters that draw boxes
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._shown = ""

    @property
    def is_full_screen(self) -> bool:
        return self._xterm.main_rows is not None

    @property
    def has_application_arrows(self) -> bool:
        return _APPLICATION_ARROWS << 5 in self._xterm.mode  # as pyte keeps private modes

    @property
    def unread_size(self) -> int:
        return self._xterm.scrolled_size

    def drawing(self, output: bytes) -> Iterator[None]:
        """Draws it in steps of a few milliseconds at most. Take all before the next output."""
        for start in range(0, len(output), _BYTES_READ_AT_ONCE):
            text = self._drawable(output[start : start + _BYTES_READ_AT_ONCE])
            drawn = 0
            for lines in _PLAIN_LINES.finditer(text):
                if lines[0].count("\n") > ROWS:
                    yield from self._draw(text[drawn : lines.start()])
                    drawn = lines.start() + self._scroll_past(lines[0])
            yield from self._draw(text[drawn:])
            yield

    def take_replies(self) -> str:
        """What the terminal answers to questions, such as where the cursor is."""
        replies, self._xterm.replies = self._xterm.replies, ""
        return replies

    def take_news(self) -> str:
        """A full-screen program's screen, or else all from the first line that has changed."""
        xterm = self._xterm
        if self.is_full_screen:
            rows = (xterm.row(y).text().expandtabs(_TAB).rstrip() for y in range(ROWS))
            return "\n".join(rows).rstrip() or "[The screen is blank.]"
        last = max(xterm.cursor.y, *(y for y in range(ROWS) if xterm.row(y)), 0)
        visible = "".join(map(xterm.line, range(last + 1))).removesuffix("\n")
        scrolled, xterm.scrolled, xterm.scrolled_size = "".join(xterm.scrolled), [], 0
        was_redrawn, xterm.was_redrawn = xterm.was_redrawn, False
        if was_redrawn and scrolled and not scrolled.endswith("\n"):  # half of a wrapped line
            scrolled = "" if self._shown.startswith(scrolled) else scrolled + "\n"
        text, shown, self._shown = scrolled + visible, self._shown, visible
        if text == shown:
            return ""
        same = os.path.commonprefix([scrolled if was_redrawn else text, shown])  # noqa: RUF071
        news = text[same.rfind("\n") + 1 :]
        return news.rstrip("\n") + "\n" if was_redrawn and news.endswith("\n") else news

    def leave_full_screen(self) -> None:
        self._xterm.reset_mode(*_ALTERNATE_SCREEN, private=True)

    def _drawable(self, output: bytes) -> str:
        text, self._unfinished = self._unfinished + self._decoder.decode(output), ""
        if unfinished := _UNFINISHED.match(text, max(text.rfind("\x1b"), 0)):
            # Of a title or the like, it is enough to know that it has begun.
            text, self._unfinished = text[: unfinished.start()], unfinished[1] or unfinished[0]
        return "".join(filter(None, _CONTROL.split(text)))

    def _draw(self, text: str) -> Iterator[None]:
        for start in range(0, len(text), _CHARACTERS_DRAWN_AT_ONCE):
            self._parser.feed(text[start : start + _CHARACTERS_DRAWN_AT_ONCE])
            yield

    def _scroll_past(self, lines: str) -> int:
        """Plain lines that would only scroll off need no drawing. How many characters did."""
        xterm = self._xterm
        y = xterm.cursor.y
        is_at_end = xterm.cursor.x == 0 and not any(map(xterm.row, range(y, ROWS)))
        if not is_at_end or self.is_full_screen or xterm.margins != _WHOLE:
            return 0
        passed = lines.rsplit("\n", ROWS)[0] + "\n"
        xterm.scroll_off("".join(map(xterm.line, range(y))) + passed.replace("\r\n", "\n"))
        xterm.buffer.clear()
        xterm.cursor.y = 0
        return len(passed)
