"""Linux namespaces, set up by our own launcher. It needs no Docker and no root."""

from envserver.sandbox.backends.namespace.backend import NamespaceBackend

__all__ = ["NamespaceBackend"]
