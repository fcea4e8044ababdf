"""Plays steps with slime's RolloutManager. It runs in slime's environment, and never starts Ray."""

# ruff: noqa: E402

import argparse
import json
import os
import statistics
import sys
import traceback
from pathlib import Path
from unittest.mock import Mock

# Parts of SGLang's engine that need torchvision, and so a CUDA build of torch. Nothing calls them.
sys.modules["torchvision.io"] = Mock()
sys.modules["sglang.srt.configs.linear_attn_model_registry"] = Mock()
sys.modules["sglang.srt.utils.hf_transformers_utils"] = Mock()

from slime.backends.sglang_utils.arguments import sglang_parse_args, validate_args
from slime.ray.rollout import RolloutManager
from slime.rollout import fully_async_rollout, sglang_rollout
from slime.rollout.base_types import call_rollout_fn
from slime.rollout.filter_hub.dynamic_sampling_filters import check_reward_nonzero_std
from slime.rollout.sample_hooks import set_current_rollout_id
from slime.utils.arguments import (
    _pre_parse_mode,
    get_slime_extra_args_provider,
    slime_validate_args,
)
from slime.utils.http_utils import init_http_client
from slime.utils.misc import SingletonMeta, load_function

import envserver_client.slime

EXAMPLE = sys.argv[1:]


def args_of(request):
    """As slime parses them, but for those that are Megatron's."""
    sys.argv = [
        *EXAMPLE,
        *("--eval-prompt-data", "coding", request["rows"]),
        f"--prompt-data={request['rows']}",
        f"--n-samples-per-prompt={request['n']}",
        f"--n-samples-per-eval-prompt={request['n']}",
        f"--global-batch-size={request['n']}",
        "--rollout-batch-size=1",
        "--load=nothing",
        "--sglang-router-ip=127.0.0.1",
        f"--sglang-router-port={os.environ['ENGINE_PORT']}",
        *request["arguments"],
    ]
    if request["settings"]:
        Path("other.yaml").write_text(json.dumps({"envserver": request["settings"]}))
        sys.argv.append("--custom-config-path=other.yaml")
    args, _ = get_slime_extra_args_provider()(argparse.ArgumentParser()).parse_known_args()
    vars(args).update(vars(_pre_parse_mode()) | vars(sglang_parse_args()))
    args.rollout_shuffle = False
    slime_validate_args(args)
    validate_args(args)
    return args


def manager_of(args):
    """Without its `__init__`, which starts engines."""
    manager = object.__new__(RolloutManager.__ray_actor_class__)
    hook = args.custom_reward_post_process_path
    manager.args = args
    manager.data_source = load_function(args.data_source_path)(args)
    manager.generate_rollout = load_function(args.rollout_function_path)
    manager.custom_reward_post_process_func = load_function(hook) if hook else None
    manager.custom_convert_samples_to_train_data_func = None
    return manager


def play(request):
    args, step = args_of(request), request["step"]
    envserver_client.slime._peers.clear()  # the tests repeat a step's number
    SingletonMeta._instances.clear()
    sglang_rollout.EVAL_PROMPT_DATASET.clear()
    init_http_client(args)
    manager = manager_of(args)
    manager.data_source.sample_group_index = step  # as after a group in each earlier step
    set_current_rollout_id(step)
    if request["is_eval"]:
        evaluate = load_function(args.eval_function_path)
        result = call_rollout_fn(evaluate, args, step, None, evaluation=True).data["coding"]
        samples, logged = result["samples"], result["rewards"]
    else:
        samples, logged = manager._get_rollout_data(step)[0], None
    if manager.data_source.buffer:  # of partial rollouts, which the next step takes up
        args.over_sampling_batch_size = 1
        set_current_rollout_id(step + 1)
        samples += manager._get_rollout_data(step + 1)[0]
    data = manager._convert_samples_to_train_data(samples)
    manager.custom_reward_post_process_func = None
    _, slimes_own = manager._post_process_rewards(samples)
    rollouts = [
        {
            "prompt": data["tokens"][n][: -data["response_lengths"][n]],
            "response": data["tokens"][n][-data["response_lengths"][n] :],
            "mask": data["loss_masks"][n],
            "logprobs": data["rollout_log_probs"][n],
            "reward": data["raw_reward"][n],
            "advantage": data["rewards"][n],
            "slimes_advantage": slimes_own[n],
            "trajectory_id": sample.metadata["trajectory_id"],
        }
        for n, sample in enumerate(samples)
        if any(data["loss_masks"][n])
    ]
    is_kept = bool(check_reward_nonzero_std(args, samples).keep)
    mean = statistics.fmean(logged or data["raw_reward"])
    return {"rollouts": rollouts, "mean_reward": mean, "errors": "", "passes_filter": is_kept}


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        try:
            answer = play(json.loads(line))
        except Exception:
            answer = {"rollouts": [], "errors": traceback.format_exc()}
            print(answer["errors"])
        fully_async_rollout._stop_global_worker()
        print(json.dumps(answer), file=answers, flush=True)
