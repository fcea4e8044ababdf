"""Internal. Shows tools under other names and words, so that no one schema is learnt."""

from envserver.environment.variety.showing import reworded, shown_as, with_note_on_names
from envserver.environment.variety.varying import vary

__all__ = ["reworded", "shown_as", "vary", "with_note_on_names"]
