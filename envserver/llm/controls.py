"""Makes control requests. An endpoint that refuses one does so through no fault of the model."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

Message = dict[str, Any]

HARMLESS = "Reply with the word OK."
# 64 by 64 grey pixels, since some models refuse a smaller image.
_PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAEAAAABACAIAAAAlC+aJAAAATUlEQVR42u3PQQ0AAAgEIDX5RTeFDzdoQCepz6aeExAQ"
    "EBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQELi3oiwCAJt186UAAAAASUVORK5CYII="
)
_IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{_PNG}"}}


def control_of(request: Mapping[str, Any]) -> dict[str, Any]:
    """For a request of our own making, in which only the turns come from the model."""
    messages = request["messages"]
    opening = list(itertools.takewhile(lambda each: each["role"] != "assistant", messages))
    replies = [each for each in messages if each["role"] == "assistant"]
    return control_after({**request, "messages": opening}, replies, with_image=has_image(messages))


def control_after(
    first: Mapping[str, Any], replies: Sequence[Message], *, with_image: bool = False
) -> dict[str, Any]:
    """With the model, tools and sampling of `first`, a conversation's first request.

    Once there are `replies`, it goes on for one turn in their form, with harmless words. Until
    then only the prompt can be at fault, so that is replaced.
    """
    if not replies:
        system = itertools.takewhile(lambda each: each["role"] == "system", first["messages"])
        messages = [*system, {"role": "user", "content": HARMLESS}]
        with_image |= has_image(first["messages"])
    else:
        messages = [*first["messages"], *_harmless_turn(replies, first.get("tools"))]
    if with_image:
        messages.append({"role": "user", "content": [_IMAGE]})
    return {**first, "messages": messages}


def has_image(messages: Sequence[Message]) -> bool:
    lists = (each["content"] for each in messages if isinstance(each.get("content"), list))
    return any(part.get("type") == "image_url" for parts in lists for part in parts)


def _harmless_turn(replies: Sequence[Message], tools: Sequence[Any] | None) -> list[Message]:
    """It keeps a real reply's fields, since an endpoint may demand some back, or refuse them."""
    calling = next((reply for reply in replies if reply.get("tool_calls")), None)
    if calling is None or not tools:
        return [{"role": "assistant", "content": "OK"}, {"role": "user", "content": HARMLESS}]
    function = {"name": tools[0]["function"]["name"], "arguments": "{}"}
    call = {**calling["tool_calls"][0], "function": function}
    texts = {key: value and "OK" for key, value in calling.items() if isinstance(value, str)}
    return [
        {"content": "OK", **texts, "role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": HARMLESS},
    ]
