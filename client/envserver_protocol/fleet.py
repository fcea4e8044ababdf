"""What a gateway, its members and our clients tell each other. A member is one server process."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from envserver_protocol.requests import Name, Request

ID_LENGTH = 8

SecretKind = Literal["resume", "session", "shared", "snapshot"]


def member_in(kind: SecretKind, secret: str) -> str | None:
    """A secret that a server has made names that server. A resume key is the client's."""
    if kind == "shared":
        return secret[:ID_LENGTH]
    before, dot, _ = secret.partition(".")
    return before[-ID_LENGTH:] if dot and kind != "resume" else None


class Poll(Request):
    sites: list[str] | None = None
    """The ids of the fleet's data folders whose members answer. None if they are as before."""


class MemberStatus(BaseModel):
    id: str
    site: str
    """The id of its data folder. Members that share one can take over each other's episodes."""
    url: str = ""
    polls: int = 0
    """It rises with each report, so that an old one is not taken for news."""
    free: int
    """Slots that are free or can be freed, less the requests that wait for one."""
    slots: int
    arrivals: int = 0
    """How often it has been asked for a slot."""
    draining: bool = False
    drained: bool = False
    has_store: bool = False
    environments: list[str] = []
    own_routes: list[str] = []
    """The whole paths of its environments' own routes."""
    images: list[str] = []
    """Those that it has ready, as `/member/images` names them."""
    counts: dict[str, Any] = {}


class Search(Request):
    kind: SecretKind
    secret: str = Field(max_length=255, repr=False)


class Whereabouts(BaseModel):
    """The answer to a `Search`."""

    known: bool = False
    member: str | None = None
    """The member that holds it, if one does."""
    site: str | None = None
    """The id of the data folder that has its files."""
    is_free: bool = False
    """Whether the store has all of it, and any member may take it."""


class PlacementRequest(Request):
    """Those of a reset's arguments that decide where it goes."""

    task_id: str | None = Field(default=None, coerce_numbers_to_str=True)
    resume_key: Name | None = Field(default=None, repr=False)
    snapshot: Name | None = Field(default=None, repr=False)
    only_resume: bool = False
    """Refuse, rather than place a new episode, if the key is not known."""

    @classmethod
    def for_reset(cls, arguments: Mapping[str, Any]) -> Self:
        """Raises ValidationError."""
        return cls(**{name: arguments.get(name) for name in ("task_id", "resume_key", "snapshot")})


class Placement(BaseModel):
    member: str
    url: str
    token: str | None = Field(default=None, repr=False)
    """The member's, if it is not the gateway's own."""
