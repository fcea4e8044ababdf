"""Plays steps with verl's V1 worker. It runs in verl's environment, and never starts Ray."""

import asyncio
import io
import json
import logging
import os
import sys
import uuid
from collections import Counter
from pathlib import Path

import httpx
import hydra
import numpy as np
import torch
import transfer_queue as tq
import verl
from omegaconf import OmegaConf
from verl.protocol import DataProto
from verl.trainer.ppo.v1.agent_loop_tq import AgentLoopWorkerTQ
from verl.trainer.ppo.v1.utils import compute_advantage_for_multi_trajectories
from verl.utils import tensordict_utils
from verl.utils.config import validate_config
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
from verl.workers.rollout.replica import TokenOutput


class Engine:
    """In the place of verl's client of vLLM. The weights change between an episode's turns."""

    def __init__(self):
        self.turns = Counter()

    async def generate(self, request_id, *, prompt_ids, sampling_params):
        limit = {"max_new_tokens": sampling_params["max_tokens"]}
        async with httpx.AsyncClient(timeout=None, verify=False) as client:
            reply = await client.post(
                f"http://127.0.0.1:{os.environ['ENGINE_PORT']}/generate",
                json={"input_ids": prompt_ids, "sampling_params": limit},
            )
        about = reply.json()["meta_info"]
        tokens = about.get("output_token_logprobs", [])
        self.turns[request_id] += 1
        return TokenOutput(
            token_ids=[each[1] for each in tokens],
            log_probs=[each[0] for each in tokens] if sampling_params["logprobs"] else None,
            stop_reason="aborted" if about["finish_reason"]["type"] == "abort" else "completed",
            extra_fields=dict.fromkeys(
                ["min_global_steps", "max_global_steps"], self.turns[request_id]
            ),
        )


class Queue:
    """In the place of TransferQueue, which lives in Ray."""

    def __init__(self):
        self.status, self.rows, self.tags = None, {}, {}
        tq.init, tq.async_kv_put, tq.async_kv_batch_put = lambda: None, self.put, self.put_batch

    async def put(self, key, partition_id, tag):
        self.status = tag["status"]

    async def put_batch(self, keys, fields, tags, partition_id):
        for place, key in enumerate(keys):
            self.rows[key], self.tags[key] = fields[place], tags[place]


def config_of(request):
    rollout = "actor_rollout_ref.rollout"
    overrides = [
        *sys.argv[3:],  # after `-m verl.trainer.main_ppo`
        f"actor_rollout_ref.model.path={os.environ['MODEL']}",
        f"{rollout}.n={request['n']}",
        f"{rollout}.val_kwargs.n={request['n']}",
        "trainer.total_training_steps=100",
        *request["arguments"],
    ]
    if request["settings"]:
        loops = OmegaConf.load("verl.yaml")
        loops[0].envserver = request["settings"]
        OmegaConf.save(loops, "other.yaml")
        overrides.append(f"{rollout}.agent.agent_loop_config_path={Path.cwd()}/other.yaml")
    folder = Path(verl.__file__).parent / "trainer/config"
    with hydra.initialize_config_dir(str(folder), version_base=None):
        config = hydra.compose("ppo_trainer", overrides)
    validate_config(config, use_reference_policy=False, use_critic=False)
    return config


def advantages_of(rows, config):
    def padded(name):
        return torch.nn.utils.rnn.pad_sequence([row[name] for row in rows.values()], True)

    data = DataProto.from_dict(
        {"token_level_rewards": padded("rm_scores"), "response_mask": padded("response_mask")},
        {"uid": np.array([row["uid"] for row in rows.values()], dtype=object)},
    )
    estimator = config.algorithm.adv_estimator
    data = compute_advantage_for_multi_trajectories(data, list(rows), estimator)
    return data.batch["advantages"][:, 0].tolist()


async def error_of_next_batch(worker, batch):
    """The trainer waits for this call alone. The episodes that it begins are not played."""
    try:
        await worker.generate_sequences(batch)
    except Exception as error:
        return str(error)
    for task in worker.background_tasks:
        task.cancel()
    return ""


async def play(request):
    config, queue = config_of(request), Queue()
    worker = AgentLoopWorkerTQ.__ray_actor_class__(config, Engine())
    rows = collate_fn([RLHFDataset(request["rows"], worker.tokenizer, config.data)[0]])
    batch = tensordict_utils.get_tensordict({**rows, "uid": np.array([str(uuid.uuid4())], object)})
    tensordict_utils.assign_non_tensor_data(batch, "global_steps", request["step"])
    if request["is_eval"]:
        tensordict_utils.assign_non_tensor_data(batch, "validate", True)
    errors = logging.StreamHandler(io.StringIO())
    errors.setLevel(logging.ERROR)
    logging.getLogger("verl.trainer").addHandler(errors)
    await worker.generate_sequences(batch)
    await asyncio.gather(*worker.background_tasks)
    logging.getLogger("verl.trainer").removeHandler(errors)

    advantages = advantages_of(queue.rows, config) if queue.rows else []
    rollouts = [
        {
            "prompt": row["prompts"].tolist(),
            "response": row["responses"].tolist(),
            "mask": row["response_mask"].tolist(),
            "logprobs": row["rollout_log_probs"].tolist(),
            "reward": row["rm_scores"].sum().item(),
            "advantage": advantage,
            "trajectory_id": row["extra_fields"]["trajectory_id"],
            "versions": [queue.tags[key][f"{end}_global_steps"] for end in ("min", "max")],
        }
        for (key, row), advantage in zip(queue.rows.items(), advantages, strict=True)
    ]
    return {
        "rollouts": rollouts,
        "mean_reward": np.mean([rollout["reward"] for rollout in rollouts]) if rollouts else None,
        "status": queue.status,
        "errors": errors.stream.getvalue(),
        "next_batch_raises": await error_of_next_batch(worker, batch),
    }


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        print(json.dumps(asyncio.run(play(json.loads(line)))), file=answers, flush=True)
