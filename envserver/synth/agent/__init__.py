"""Tasks that a model writes.

An `Author` turns a `Brief` into a `Draft`, and a `Judge` reviews it.
"""
