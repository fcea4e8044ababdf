"""Plays groups by prime-rl's route: verifiers' env server, its client, and its training client.

Each line of input asks for one group, and gets one line of output.
"""

import asyncio
import json
import sys

import verifiers.v1 as vf
from verifiers.v1.serve import EnvClient, EnvServer, env_config_data


async def play_group(env, task_id, size, client, sampling):
    config = vf.resolve_env_config(env_config_data(vf.resolve_env_config(env)))
    tasks = list(vf.load_taskset(config.taskset))
    task = next(task for task in tasks if task_id in (None, task.data.id))
    server = EnvServer(config, "tcp://127.0.0.1:0")
    serving = asyncio.create_task(server.run())
    caller = EnvClient(server.address)
    request = {
        "client": vf.TrainClientConfig(**client),
        "model": "policy",
        "sampling": vf.SamplingConfig(**sampling),
        "task_data": task.data.model_dump(mode="json"),
    }
    try:
        episodes = await asyncio.gather(*(caller.run(**request) for _ in range(size)))
    finally:
        await caller.close()
        serving.cancel()
        await asyncio.wait([serving])
    return [summary_of(trace) for episode in episodes for trace in episode.traces]


def summary_of(trace):
    return {
        "id": trace.id,
        "error": trace.last_error.message if trace.has_error else None,
        "reward": trace.reward,
        "stop": trace.stop_condition,
        "row": trace.task.data.id,
        **trace.info,
        "tools": [tool.name for tool in trace.tools],
        "branches": [
            {"ids": each.token_ids, "mask": each.sampled_mask, "logprobs": each.logprobs}
            for each in trace.branches
        ],
    }


async def main():
    while line := await asyncio.to_thread(sys.stdin.readline):
        try:
            answer = {"traces": await play_group(**json.loads(line))}
        except Exception as error:
            answer = {"refusal": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)


asyncio.run(main())
