"""Reads the answer in a model's reply."""

from envserver.protocol.text import without_reasoning


def final_answer(reply: str) -> str:
    """What a verifier is given of a reply, whichever way that came in."""
    return without_reasoning(reply)
