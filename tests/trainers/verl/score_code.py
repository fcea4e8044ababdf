"""Scores code with verl's own SandboxFusion client. Takes its arguments, and prints, as JSON."""

import json
import sys

from verl.utils.reward_score import sandbox_fusion

url, jobs = json.load(sys.stdin)
results = {}
for name, job in jobs.items():
    if "completion" in job:
        score, cases = sandbox_fusion.compute_score(url, None, 1024, **job)
    else:
        score, cases = sandbox_fusion.check_correctness(url, **job)
    results[name] = [score, *(case["status"] for case in cases)]
print(json.dumps(results))
