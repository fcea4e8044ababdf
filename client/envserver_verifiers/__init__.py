"""The id `envserver-verifiers`. verifiers can load a plug-in only from a top-level module."""

from envserver_client.verifiers.env import EnvserverEnv
from envserver_client.verifiers.harness import EnvserverHarness
from envserver_client.verifiers.taskset import EnvserverTaskset

__all__ = ["EnvserverEnv", "EnvserverHarness", "EnvserverTaskset"]
