"""Repair tasks from a repository with tests.

A `Candidate` is a fault with its fix, and the `Suite` runs the tests that tell them apart.
"""
