"""Run by the first release: leaves episodes on the server at the given URL, and prints their ids.

It uses only what that release's manual shows.
"""

import json
import sys

from envserver_client import CodingEnv

URL, ids = sys.argv[1], {}
RIGHT = "def double(n):\n    return 2 * n\n"

with CodingEnv(URL) as env:
    ids["passed"] = env.reset(task_id="double", resume_key="passed").metadata["trajectory_id"]
    env.write_file("solution.py", RIGHT)
    env.bash("echo a needle in the lake; seq 3000")  # long enough to be a blob
    assert env.submit().reward == 1

    ids["failed"] = env.reset(task_id="double").metadata["trajectory_id"]
    assert env.submit("def double(n):\n    return n\n").reward == 0

    ids["in_image"] = env.reset(task_id="in-image").metadata["trajectory_id"]
    assert env.submit(RIGHT).reward == 1

    for task in ("double", "in-image"):
        env.reset(task_id=task)
        env.write_file("solution.py", RIGHT)
        env.bash("echo forked >note")
        ids[f"snapshot of {task}"] = env.snapshot()

for task in ("double", "in-image"):
    with CodingEnv(URL) as env:
        env.reset(task_id=task, seed=0, resume_key=f"detached {task}")
        env.write_file("solution.py", RIGHT)
        env.bash("mkdir deep; cd deep; export KEPT=variable; kept() { echo function; }")

# Nothing here has needed a sandbox yet.
with CodingEnv(URL) as env:
    env.reset(task_id="double", seed=0, resume_key="detached without a sandbox")
    env.write_file("solution.py", RIGHT)

print(json.dumps(ids))
