"""What a sender must know of an episode to resume it on another connection. It does no I/O.

Our client and the gateway's relay both drive it, with the `data` of each observation message. It
takes plain dictionaries, since importing pydantic would double the time that a client's import
takes.
"""

import enum
import secrets
from collections.abc import Mapping
from typing import Any


class Phase(enum.Enum):
    NEW = enum.auto()
    SENT = enum.auto()
    """Its reset has been sent and not answered, so a server may or may not have the episode."""
    RUNNING = enum.auto()
    ENDED = enum.auto()


class ResumableEpisode:
    def __init__(self, arguments: Mapping[str, object]) -> None:
        """Takes a reset's arguments, and makes a resume key if they have none."""
        given = arguments.get("resume_key")
        self.key_is_the_users = given is not None
        self.key = secrets.token_urlsafe(24) if given is None else given
        self.phase = Phase.NEW
        self.trajectory_id: str | None = None
        self.session_id: str | None = None
        self.steps = 0
        """How many steps are known to have run."""
        self._arguments = {**arguments, "resume_key": self.key}

    @property
    def is_running(self) -> bool:
        return self.phase is Phase.RUNNING

    @property
    def has_started(self) -> bool:
        return self.phase in (Phase.RUNNING, Phase.ENDED)

    def placement_request(self) -> dict[str, Any]:
        """The fields of a `PlacementRequest`. A gateway need not search for an unused key."""
        names = ("task_id", "snapshot", *["resume_key"] * self._key_may_be_known)
        fields = {name: self._arguments[name] for name in names if name in self._arguments}
        return {**fields, "only_resume": self.has_started}

    def can_follow(self, previous: "ResumableEpisode") -> bool:
        """Whether its reset can go to the server of `previous`, and take over that one's slot."""
        is_pinned = self._key_may_be_known or self._arguments.get("snapshot") is not None
        return previous.is_running and (not is_pinned or self.key == previous.key)

    def prepare_reset(self) -> dict[str, object]:
        """The arguments to send. The same ones start the episode and resume it."""
        if self.phase is Phase.NEW:
            self.phase = Phase.SENT
        return dict(self._arguments)

    def on_reset(self, reply: Mapping[str, Any]) -> bool:
        """False if the server had lost the episode and has begun another, which must be closed."""
        metadata = reply.get("metadata") or {}
        if self.has_started and metadata.get("trajectory_id") != self.trajectory_id:
            return False
        self.trajectory_id = metadata.get("trajectory_id")
        self.session_id = metadata.get("session_id")
        self.steps = metadata.get("step") or 0
        self.phase = Phase.ENDED if reply.get("done") else Phase.RUNNING
        return True

    def on_step(self, reply: Mapping[str, Any]) -> None:
        """The reply to a repeated step has that step's number, so the count never falls."""
        self.steps = max(self.steps, (reply.get("metadata") or {}).get("step") or 0)
        if reply.get("done"):
            self.on_end()

    def on_end(self) -> None:
        self.phase = Phase.ENDED

    @property
    def _key_may_be_known(self) -> bool:
        return self.key_is_the_users or self.phase is not Phase.NEW


def number_step(action: Any, number: int) -> bool:
    """Numbers a call or a message that has no number, so that it runs only once.

    False for any other action, and for a malformed one, which is left for the server to refuse.
    """
    match action:
        case {"tool_name": _} | {"type": "message"} if isinstance(
            action.setdefault("metadata", {}), dict
        ):
            action["metadata"].setdefault("step", number)
            return True
    return False
