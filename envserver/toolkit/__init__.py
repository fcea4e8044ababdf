"""Aids for any environment."""

from envserver.toolkit.answers import final_answer
from envserver.toolkit.blocks import Block, blocks_in
from envserver.toolkit.statements import stated_answer

__all__ = ["Block", "blocks_in", "final_answer", "stated_answer"]
