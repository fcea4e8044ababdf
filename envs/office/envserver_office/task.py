"""An office task."""

from abc import abstractmethod
from typing import ClassVar

from envserver import Task
from envserver_office.rendering import can_render
from envserver_office.scenario import Scenario

TOOLS = {
    "sheets": ("read_range", "write_range", "format_range"),
    "documents": ("read_document", "edit_document", "replace_text"),
    "slides": ("read_slides", "add_slide", "edit_slide", "delete_slide", "replace_text"),
    "mail": ("list_people", "search_mail", "read_mail", "send_mail"),
    "attachments": ("save_attachments",),
    "calendar": (
        "list_people",
        "list_events",
        "free_busy",
        "create_event",
        "move_event",
        "delete_event",
    ),
    "chat": ("list_channels", "read_channel", "post_message"),
    "wiki": ("search_wiki", "read_page", "edit_page"),
    "course": ("list_assignments", "list_submissions", "set_grade"),
}
CLOSING = "Leave everything else as it is, and stop when you have finished."


class OfficeTask(Task):
    former_wording: ClassVar = {
        "as it is, and stop when": "as it is, and call `submit` when",
    }

    @abstractmethod
    def scenario(self, seed: int) -> Scenario:
        """The same for the same seed. It is shared, so nothing in it may be changed."""


def tools_for(*kinds: str) -> tuple[str, ...]:
    names = [name for kind in kinds for name in TOOLS[kind]]
    if {"sheets", "documents", "slides"}.intersection(kinds):
        names += ["list_files", "python", *(["render"] if can_render() else [])]
    return tuple(dict.fromkeys(names))
