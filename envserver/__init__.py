"""Everything that an environment needs. Names in submodules are internal.

An `Environment` plays a `Task`, and its `verify` gives a `Score`. Its tools use a `Sandbox`, and a
reference solution acts through an `Agent`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envserver.authoring import *  # noqa: F403
else:
    # On first use, so that importing one submodule does not load all the others.
    def __getattr__(name):
        authoring = importlib.import_module("envserver.authoring")
        if name != "__all__" and name not in authoring.__all__:
            raise AttributeError(f"module 'envserver' has no attribute {name!r}")
        return getattr(authoring, name)
