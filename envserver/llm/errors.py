"""Whose fault it is that a model gave no reply."""

from envserver_protocol.errors import EnvserverError


class EndpointError(EnvserverError):
    """The endpoint cannot be used, whatever the conversation is."""


class PassingError(EnvserverError):
    """This episode could not be played, through no fault of the model. Another try may work."""


class RefusedConversationError(Exception):
    """An endpoint that works will not take this conversation, most often for its length."""
