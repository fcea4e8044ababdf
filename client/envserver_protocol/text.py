"""Makes text fit where it is going."""

from typing import Any


def head_and_tail(text: str, limit_bytes: int) -> str:
    """The text itself if it fits. Otherwise both its ends and a note, within the limit."""
    data = text.encode()
    if len(data) <= limit_bytes:
        return text
    limit = f"{limit_bytes} bytes" if limit_bytes % 1024 else f"{limit_bytes // 1024} KiB"
    note = f"\n[The middle is left out: the text limit is {limit}.]\n"
    half = (limit_bytes - len(note)) // 2
    return data[:half].decode(errors="ignore") + note + data[-half:].decode(errors="ignore")


def encodable(text: str, *, escape: bool = True) -> str:
    """Without lone surrogates, which file names and models produce, and UTF-8 cannot hold.

    Each is spelt out with a backslash, so that names stay distinct. Without `escape` it becomes
    `?`, as it must in JSON, where the escape would be read as the surrogate again.
    """
    if text.isascii():
        return text
    return text.encode(errors="backslashreplace" if escape else "replace").decode()


def without_pixels(message: dict[str, Any]) -> dict[str, Any]:
    """A chat message with a mark for each image. The journal has a tool's images with its step."""
    if not isinstance(content := message.get("content"), list):
        return message
    parts = [
        {"type": "image"} if part.get("type") in ("image", "image_url") else part
        for part in content
    ]
    return {**message, "content": parts}
