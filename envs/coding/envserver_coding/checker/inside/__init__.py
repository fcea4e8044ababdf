"""The programs that run in the two grading sandboxes.

Every graded episode starts both, so they import only what is built into the interpreter: `posix`
and not `os`, and no `typing`, `contextlib` or `traceback`. They import each other by relative
names, because they travel without the rest of the package.
"""
