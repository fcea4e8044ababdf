"""Internal. The page at /web, on which a person plays an environment."""

from envserver.server.playground.routes import playground_routes

__all__ = ["playground_routes"]
