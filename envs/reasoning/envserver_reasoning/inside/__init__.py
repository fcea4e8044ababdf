"""Runs outside the server's process: `entries` makes puzzles, and `scoring` is sandboxed."""
