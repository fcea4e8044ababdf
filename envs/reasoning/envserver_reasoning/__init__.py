"""The reasoning environment: reasoning-gym's puzzles, each answered in one reply."""

from envserver_reasoning.environment import Reasoning

__all__ = ["Reasoning"]
