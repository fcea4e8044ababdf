"""Play one episode by hand. With no URL, the client starts a private server."""

from envserver_client import CodingEnv

with CodingEnv() as env:
    start = env.reset(task_id="ticket-label/0")
    print(start.observation.prompt)

    env.write_file("solution.py", "def ticket_label(number):\n    return f'JOB/{number:06}'\n")
    trial = env.bash("python -c 'from solution import *; print(ticket_label(2))'")
    print(trial.result.text, end="")

    print("Reward:", env.submit().reward)
