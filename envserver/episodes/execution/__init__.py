"""Runs an episode's tools.

`EpisodeRunner` starts, parks and restores a `LiveEnvironment`, which is the environment's object
with its sandbox. A `Step` runs one call and journals it. `Workspace` follows the agent's files.
"""
