"""A step's result in the form that TRL shows to a model."""

import io
from typing import Any

from envserver_client.results import StepResult
from envserver_protocol.text import head_and_tail

ENDED = "The episode has ended. No more tools can be used."
OBSERVATION_BYTES = 2048

Content = str | list[dict[str, Any]]


def content_of(step: StepResult[Any], limit_bytes: int | None, *, vision: bool) -> Content:
    text = step.text
    if limit_bytes is not None or not _comes_in_parts(step):
        text = head_and_tail(text, limit_bytes or OBSERVATION_BYTES)
    if not vision or not step.images:
        return text
    from PIL import Image  # whoever has a vision model has this

    images = [Image.open(io.BytesIO(file)).convert("RGB") for file in step.images]
    return [*({"type": "image", "image": each} for each in images), {"type": "text", "text": text}]


def _comes_in_parts(step: StepResult[Any]) -> bool:
    """Its tool has bounded it already, and could not show again what was cut from the middle."""
    result = step.observation.get("result")
    return isinstance(result, dict) and "parts" in result
