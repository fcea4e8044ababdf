"""Internal. The page at /web, on which a person plays an environment.

`playground_routes` serves it, and each `FormField` stands for one argument of a tool.
"""

from envserver.server.playground.routes import playground_routes

__all__ = ["playground_routes"]
