"""Agent programs that play inside an episode's sandbox, while their model calls are recorded.

A `Harness` describes such a program, and `Capture` answers and records its calls. `HarnessPolicy`
plays it for `envserver run`, and `SessionFactory` for TRL.
"""
