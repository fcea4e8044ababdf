"""The plug-in for verifiers and prime-rl. `docs/verifiers.md` is the guide.

The taskset lists a server's tasks. A task starts its episode and has it graded, and between the two
the harness passes the model's turns to it. verifiers itself records the tokens.
"""
