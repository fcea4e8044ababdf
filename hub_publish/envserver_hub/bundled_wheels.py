"""A Space's build runs this for a bundled environment, so that no start needs a compiler."""

import sys

from envserver.environment.loading import load_environment
from envserver.sandbox.images.packages import carried_wheels
from envserver.sandbox.images.wheels import build_wheels

if __name__ == "__main__":
    loaded = load_environment(sys.argv[1])
    wanted = loaded.definition.sandbox_packages
    build_wheels(wanted, loaded.base, carried_wheels(wanted, loaded.base))
