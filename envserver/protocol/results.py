"""What tools return."""

from pydantic import BaseModel, ConfigDict


class ToolResult(BaseModel):
    """Subclass it to put typed fields beside the text."""

    text: str
    """What a model reads."""
    truncated: bool = False
    """Whether the middle of the text was left out."""


class CommandResult(ToolResult):
    """How a command ended. The text is its output, its error output, then any notes."""

    exit_code: int
    """128 plus the signal's number if a signal ended it."""
    timed_out: bool = False
    out_of_memory: bool = False


class AnyResult(ToolResult):
    """A result as it travels, with whichever typed fields its tool declares."""

    model_config = ConfigDict(extra="allow")
