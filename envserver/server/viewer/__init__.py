"""Internal. The pages at /web/lake, which show what has been played.

`Viewer` has the routes, and `Contents` finds what each page shows.
"""

from envserver.server.viewer.app import PATH, Viewer

__all__ = ["PATH", "Viewer"]
