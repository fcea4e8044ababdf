"""Seeded tasks of our own, so that the coding environment works with no download.

`generated_tasks` makes them from each `Family`, whose `Template` writes out the variants.
"""

from envserver_coding.functions.generated.catalog import generated_tasks

__all__ = ["generated_tasks"]
