"""Turns episodes into training data.

`exporting.export` writes the episodes of a `Source`, under its `Options`. A `Conversation` is one
episode as chat messages, and a `Pair` is a better and a worse one.
"""
