"""Internal. The pages at /web/lake, which show what has been played."""

from envserver.server.viewer.app import PATH, Viewer

__all__ = ["PATH", "Viewer"]
