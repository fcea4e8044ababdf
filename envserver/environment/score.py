"""A verifier's verdict."""

from dataclasses import field
from typing import Annotated

from pydantic import Field, FiniteFloat
from pydantic.dataclasses import dataclass

from envserver_protocol.replies import Integrity


@dataclass(frozen=True)
class Score:
    reward: Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
    parts: dict[str, FiniteFloat] = field(default_factory=dict)
    """Named measures behind the reward, for logs and analysis."""
    explanation: str = ""
    """Why, in a sentence. It goes to the client, so it must not give away tests or answers."""
    integrity: Integrity = "isolated"
    """`in_process` if the submission ran inside the tests; `shared` if beside live services."""
    output: str = ""
    """The grader's own output. Only the journal keeps it."""
