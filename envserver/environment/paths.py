"""Checks a path that a user's file or a model gives."""


def may_escape(path: str) -> bool:
    """Whether it is anything but plain names, which stay below the folder that they start from."""
    return not {"", ".", ".."}.isdisjoint(path.split("/"))
