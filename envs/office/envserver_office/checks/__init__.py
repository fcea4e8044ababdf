"""Judges how an episode ended, whichever way it got there.

Each `Check` looks at an `Outcome`.
"""
