"""Helpers for generated tests. Their text is a part of tasks, so a change gives new versions."""
