"""Internal. Tune a model on a budget, try it on live traffic, and promote it or roll it back.

`Release` plays a `ReleaseTask`, with a simulated `Training` and `Experiment`.
"""

from envserver_mlops.release.environment import Release
from envserver_mlops.release.task import ReleaseTask

__all__ = ["Release", "ReleaseTask"]
