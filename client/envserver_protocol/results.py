"""What tools return."""

import base64
import operator
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

MediaType = Literal["image/png", "image/jpeg"]


class Image(BaseModel):
    media_type: MediaType
    data: str = Field(repr=False)
    """In base64."""

    @classmethod
    def of(cls, content: bytes, media_type: MediaType = "image/png") -> Self:
        return cls(media_type=media_type, data=base64.b64encode(content).decode())

    @field_validator("data")
    @classmethod
    def _is_base64(cls, data: str) -> str:
        base64.b64decode(data, validate=True)
        return data


class ToolResult(BaseModel):
    """Subclass it to put typed fields beside the text."""

    text: str
    """What a model reads."""
    truncated: bool = False
    """Whether the middle of the text was left out."""
    images: list[Image] = Field(default_factory=list, exclude_if=operator.not_)
    """For a model that can see. One that cannot gets only the text."""


class CommandResult(ToolResult):
    """How a command ended. The text is its output, its error output, then any notes."""

    exit_code: int
    """128 plus the signal's number if a signal ended it."""
    timed_out: bool = False
    out_of_memory: bool = False


class AnyResult(ToolResult):
    """A result as it travels, with whichever typed fields its tool declares."""

    model_config = ConfigDict(extra="allow")
