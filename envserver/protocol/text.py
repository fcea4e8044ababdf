"""Makes text fit where it is going."""


def head_and_tail(text: str, limit_bytes: int) -> str:
    """The text itself if it fits. Otherwise both its ends and a note, within the limit."""
    data = text.encode()
    if len(data) <= limit_bytes:
        return text
    limit = f"{limit_bytes} bytes" if limit_bytes % 1024 else f"{limit_bytes // 1024} KiB"
    note = f"\n[The middle is left out: the text limit is {limit}.]\n"
    half = (limit_bytes - len(note)) // 2
    return data[:half].decode(errors="ignore") + note + data[-half:].decode(errors="ignore")


def encodable(text: str) -> str:
    """File names and messages can hold lone surrogates, which JSON encoders refuse."""
    return text.encode(errors="backslashreplace").decode()


def without_reasoning(message: str) -> str:
    """What a model said after its `<think>` block, if it has one."""
    return message.rpartition("</think>")[2]
