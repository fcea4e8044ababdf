"""The formats of function tasks. Each reads a row into a `Problem`, which becomes the task."""
