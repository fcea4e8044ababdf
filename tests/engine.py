"""A Docker engine of the tests' own."""

import os

import pytest

from benchmarks.engine import private_engine
from tests.programs import need_program


def docker_engine():
    """A context that gives the value for DOCKER_HOST."""
    if os.geteuid() != 0:
        pytest.skip("only root can start a Docker engine")
    return private_engine(need_program("dockerd", "docker.io"))
