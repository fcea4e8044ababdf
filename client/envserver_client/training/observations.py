"""A step's result in the form that TRL shows to a model."""

import io
from collections.abc import Awaitable
from typing import Any

from envserver_client.errors import ToolCallError
from envserver_client.results import StepResult
from envserver_protocol.text import encodable, head_and_tail

ENDED = "The episode has ended. No more tools can be used."
SMALLEST_OBSERVATION = 200

Content = str | list[dict[str, Any]]


def content_of(step: StepResult[Any], limit_bytes: int | None, *, vision: bool) -> Content:
    text = within(step.text, limit_bytes)
    if not vision or not step.images:
        return text
    from PIL import Image  # whoever has a vision model has this

    images = [Image.open(io.BytesIO(file)).convert("RGB") for file in step.images]
    return [*({"type": "image", "image": each} for each in images), {"type": "text", "text": text}]


async def text_of_step(sending: Awaitable[StepResult[Any] | None]) -> str:
    """Its result or the model's mistake, for a loop that shows only text."""
    try:
        step = await sending
    except ToolCallError as error:
        return encodable(f"Error: {error}")
    return encodable(step.text) if step else ENDED


def within(text: str, limit_bytes: int | None) -> str:
    """With no limit it stays as the server has bounded it."""
    return text if limit_bytes is None else head_and_tail(text, limit_bytes)
