"""Finds the final code in an answer, by its text alone: nothing is parsed or run here.

A `Passage` is one candidate. Programs and kernels build their own readers on these modules.
"""
