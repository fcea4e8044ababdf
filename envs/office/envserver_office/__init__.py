"""The office environment: real files and workplace applications, graded by rules.

`Office` is the environment. An `OfficeTask` gives a `Scenario`, and the `Workbench` opens files in
a sandbox.
"""

from envserver_office.environment import Office

__all__ = ["Office"]
