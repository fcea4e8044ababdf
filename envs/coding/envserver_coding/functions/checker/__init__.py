"""Grades a submission to a function task, where it cannot touch the tests or the verdict.

`grade` runs the tests as one `Side` and the submission as another, under a `Clock`, and scores the
`Run`.
"""

from envserver_coding.functions.checker.grading import grade

__all__ = ["grade"]
