"""The conversation. Either side asks in its turn, and answers the other while it waits."""

import _thread

from .channel import RAISED, RETURNED, STOP_SHARING, Channel, framed
from .codec import CodecError
from .objects import Objects
from .operations import CALL_APART, CONTENT, DIGEST, GET, ITEMS, dunders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from .files import Folder

_APART = (STOP_SHARING, CALL_APART, DIGEST)
_READS = {GET, ITEMS, CONTENT, *dunders("iter next len bool getitem str repr format")}


class Peer(Objects):
    """A message also carries news of all else that has changed, such as files."""

    def __init__(self, channel: Channel, with_files: bool) -> None:
        super().__init__()
        self.channel = channel
        self.turn = _thread.RLock()
        self.folder: Folder | None = None
        self.only_copies = False
        """Whether no value is shared for longer than its message. Both sides must agree."""
        self._depth = 0
        if with_files:
            from . import files

            self.folder = files.Folder()
            self.translate_paths(self.folder.path)

    def ask(
        self, operation: str, target: object, arguments: "Any" = (), keywords: "Any" = ()
    ) -> "Any":
        with self.turn:
            if self.is_busy:
                raise CodecError("a handle was used while a message was written or read")
            if self.facts and operation not in _READS:
                self.facts.clear()
            if not self._depth and self.is_suspect and self.shares_too_much:
                self.send(STOP_SHARING, None)
            self.send(operation, (target, arguments, keywords))
            self._depth += 1
            message = self.receive()
            while message[0] not in (RETURNED, RAISED):
                self.send(*self.answer(message))
                message = self.receive()
            self._depth -= 1
        verb, details = message
        if verb == RAISED:
            raise self.admit(details, operation)
        return details

    def send(self, verb: str, details: object) -> None:
        try:
            news = self.news()
            self.is_busy = True
            data = self.encode((verb, details, tuple(news)))
        except BaseException as error:
            self.cannot_send(error)
        self.is_busy = False
        if self.only_copies or verb in _APART:
            self.stop_sharing()
        try:
            self.channel.send(framed(data))
        except BaseException as error:
            self.cannot_go_on(error)

    def receive(self, data: bytes | None = None) -> "list[Any]":
        """A verb and its details. `data` is a message that has already been read."""
        try:
            while True:
                data = data or self.channel.receive_bytes()
                self.is_busy = True
                verb, details, news = self.decode(data)
                verb, data = str.__str__(verb), None
                for topic, *parts in news:
                    self.hear(str.__str__(topic), *parts)
                self.is_busy = False
                if self.only_copies or verb in _APART:
                    self.stop_sharing()
                if verb != STOP_SHARING:
                    return [verb, details]
        except BaseException as error:
            self.cannot_go_on(error)

    def news(self) -> "list[tuple[Any, ...]]":
        news: list[tuple[Any, ...]] = []
        if self.dropped:
            news.append(("dropped", *self.take_dropped()))
        if self.folder and (changes := self.folder.changes()):
            news.append(("files", *changes))
        return news

    def hear(self, topic: str, *parts: "Any") -> None:
        if topic == "dropped":
            self.take_back(parts)
        elif topic == "files" and self.folder:
            self.folder.apply(parts)
        else:
            raise ValueError("the news is of no known kind")

    def answer(self, message: "list[Any]") -> tuple[str, object]:
        """The reply to a request. It empties `message`, so that unused arguments are let go."""
        raise NotImplementedError

    def admit(self, error: "Any", operation: str) -> BaseException:
        """What to raise here for the other side's exception."""
        return error  # type: ignore[no-any-return]

    def cannot_send(self, error: BaseException) -> "NoReturn":
        raise NotImplementedError

    def cannot_go_on(self, error: BaseException) -> "NoReturn":
        """The other side has gone, or has sent nonsense."""
        raise NotImplementedError
