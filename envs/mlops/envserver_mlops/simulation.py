"""What a scheduling policy of your own needs: worlds, the cluster that it sees, and its moves."""

from envserver_mlops.scheduling.baselines import BASELINES
from envserver_mlops.scheduling.cluster import Cluster, play
from envserver_mlops.scheduling.moves import Migrate, Place, RestartJob, RestartNode, Wait
from envserver_mlops.scheduling.task import SchedulingTask
from envserver_mlops.scheduling.world import Fault, Job, Node, World

__all__ = [
    "BASELINES",
    "Cluster",
    "Fault",
    "Job",
    "Migrate",
    "Node",
    "Place",
    "RestartJob",
    "RestartNode",
    "SchedulingTask",
    "Wait",
    "World",
    "play",
]
