"""What an environment raises, and what is raised about one."""

from envserver_protocol.errors import EnvserverError


class ToolError(EnvserverError):
    """Raise it in a tool. The model reads the message, and the episode goes on."""


class GradingError(EnvserverError):
    """Raise it in `verify` when no submission could be graded. The episode ends unscored.

    No reward beats a bad one in GRPO, so never raise it for what the agent can bring about.
    Only the journal keeps `output`.
    """

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


class SetupError(EnvserverError):
    """Raise it when the machine lacks something, and say how to get that.

    From `setup` or a tool it ends the episode unscored, so a model must have no way to cause it.
    """


class DefinitionError(EnvserverError):
    """An environment cannot be found, or is not written as it must be."""


class UnknownTaskError(EnvserverError):
    """No task has the id, split, level or index that was asked for."""
