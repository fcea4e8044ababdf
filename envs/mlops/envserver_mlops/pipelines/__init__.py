"""Internal. Pipeline diagnosis: a generated NumPy training pipeline with injected faults.

`Pipelines` plays a `PipelineTask`, whose seed gives the `BrokenPipeline`.
"""

from envserver_mlops.pipelines.environment import Pipelines
from envserver_mlops.pipelines.task import PipelineTask

__all__ = ["PipelineTask", "Pipelines"]
