"""The research environment: answer a question from several pages, and cite them.

`Research` is the environment. A `Question` gives each episode a `Case`, with the `Corpus` to
search.
"""

from envserver_research.environment import Research

__all__ = ["Research"]
