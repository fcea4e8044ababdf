"""Policies that play episodes. These names are public; those in submodules are internal.

A `Run` plays the tasks of a `Plan` with one `Policy`, such as a `ChatModel`, and gives a `Rollout`
for each episode. `Progress` lets an interrupted run continue.
"""

from envserver.rollout.chat_model import ChatModel
from envserver.rollout.groups import rollouts
from envserver.rollout.harness.training import harness_sessions
from envserver.rollout.policy import Rollout

__all__ = ["ChatModel", "Rollout", "harness_sessions", "rollouts"]
