"""Grades the tasks whose tests cannot be split from the submission.

`choosing` says which tasks those are, and `grading` runs `runner` on them in a sandbox.
"""
