"""Finished episodes, to search, analyse and train on.

`Lake` queries and exports them, a `Filter` chooses among them, and a `ReplayBuffer` samples them.
Names in submodules are internal.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = ["Filter", "Lake", "LakeError", "ReplayBuffer"]

if TYPE_CHECKING:
    from envserver.lake.errors import LakeError
    from envserver.lake.filters import Filter
    from envserver.lake.lake import Lake
    from envserver.lake.replay import ReplayBuffer
else:
    _MODULES = dict(zip(__all__, ["filters", "lake", "errors", "replay"], strict=True))

    # On first use, so that a server starts without DuckDB and Arrow.
    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
