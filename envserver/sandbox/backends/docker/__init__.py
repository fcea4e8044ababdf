"""`DockerBackend`: containers of a Docker engine, with the guest mounted as their only program."""

from envserver.sandbox.backends.docker.backend import DockerBackend

__all__ = ["DockerBackend"]
