"""Train with slime on envserver's environments. `docs/slime.md` is the guide.

Only playing needs slime, so it is imported there, and a data set can be written without it.
"""

import json
import os
import statistics
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envserver_client.errors import EpisodeLostError, RequestError
from envserver_client.training.chat import Chat, Tools
from envserver_client.training.failures import raising
from envserver_client.training.files import replacing, rows_at
from envserver_client.training.rollout import Policy, roll_out
from envserver_client.training.rows import Mix
from envserver_client.training.settings import Settings
from envserver_client.training.transcript import Sampled, Transcript

__all__ = ["generate", "post_process_rewards", "write_dataset"]

_HOOK = "envserver_client.slime.post_process_rewards"
_SCALED = ("grpo", "gspo", "cispo")
_CENTRED = (*_SCALED, "reinforce_plus_plus_baseline")
_MOST_EMPTY_ABORTS = 3


def write_dataset(
    path: str | os.PathLike[str],
    name: Mix,
    url: str | Mapping[str, str],
    *,
    token: str | None = None,
    split: str | None = None,
    level: int | None = None,
    size: int | None = None,
    seed: int = 0,
    system_prompt: str | None = None,
) -> None:
    """Write the JSON Lines file for `--prompt-data` or `--eval-prompt-data`.

    Args:
        name: An environment; a list of them; or a dict that gives each its weight in the mix.
        url: A server, or one for each name.
        split: By default the first that has tasks.
        size: By default as many rows as there are tasks. A repeated task gets a new seed.
    """
    rows = rows_at(name, url, token, split, level, size, seed, system_prompt)
    with replacing(path) as draft, draft.open("w") as file:
        for row in rows:
            print(json.dumps({"prompt": row.pop("prompt"), "metadata": row}), file=file)


async def generate(
    args: Any, sample: Any, sampling_params: dict[str, Any], evaluation: bool = False
) -> Any:
    """For `--custom-generate-function-path`. Plays the sample's episode, and sets its reward."""
    try:
        await _play(args, sample, sampling_params, evaluation)
    except _AbortedError:
        sample.status = sample.Status.ABORTED  # if slime takes it up again, it starts afresh
    except Exception as error:
        # The fully asynchronous rollout only logs it, and would wait for a batch for ever.
        module = sys.modules.get("slime.rollout.fully_async_rollout")
        if worker := getattr(module, "_global_worker", None):
            worker.get_completed_groups = raising(error)
        raise
    return sample


def post_process_rewards(args: Any, samples: Sequence[Any]) -> tuple[list[float], list[float]]:
    """For `--custom-reward-post-process-path`. As slime's own, over the scored samples alone.

    Gives the rewards to log, and those to train on.
    """
    scored = {n: each.reward for n, each in enumerate(samples) if not each.metadata.get("unscored")}
    groups: defaultdict[int, dict[int, float]] = defaultdict(dict)
    for place, reward in scored.items():
        groups[samples[place].group_index][place] = reward
    trained = dict(scored)
    if args.advantage_estimator in _CENTRED and args.rewards_normalization:
        is_scaled = args.advantage_estimator in _SCALED and args.grpo_std_normalization
        for group in groups.values():
            mean = statistics.mean(group.values())
            scale = statistics.stdev(group.values()) + 1e-6 if is_scaled and len(group) > 1 else 1
            trained |= {place: (reward - mean) / scale for place, reward in group.items()}
    overall = statistics.fmean(scored.values() or [0.0])  # so that the logged mean is not moved
    places = range(len(samples))
    return [scored.get(n, overall) for n in places], [trained.get(n, 0.0) for n in places]


class _AbortedError(Exception):
    """slime has all the samples that it needs."""


async def _play(args: Any, sample: Any, sampling: dict[str, Any], is_eval: bool) -> None:
    from slime.rollout.sglang_rollout import GenerateState

    _check(args, sample)
    settings = Settings.of(getattr(args, "envserver", None), "--custom-config-path")
    labels = _labels(args, sample, is_eval) | {"temperature": sampling["temperature"]}
    policy = _policy(args, sample, sampling, GenerateState(args), is_eval)
    row = {**sample.metadata, "prompt": sample.prompt}
    transcript, ending = await roll_out(row, policy, settings, labels)
    if not transcript.turns:
        # slime needs a response, and with top-p or routing replay one that the engine made.
        transcript.prompt_ids = policy.chat.prompt_ids([{"role": "user", "content": "."}], [])
        transcript.add([], [], {}, await policy.sample(transcript.prompt_ids, 1))
        if not transcript.response_ids:
            raise EpisodeLostError("Training stops, since SGLang aborts every request.")

    _fill(args, sample, transcript, policy.chat.tokenizer)
    sample.remove_sample = ending.reward is None
    sample.metadata |= {"trajectory_id": ending.trajectory_id, "unscored": sample.remove_sample}
    sample.reward = ending.reward or 0.0  # for None, slime asks its own scorer
    _peers_of(row["environment"] if is_eval else sample.group_index).add(sample)


def _check(args: Any, sample: Any) -> None:
    if args.custom_reward_post_process_path != _HOOK:
        raise RequestError(
            f"Add --custom-reward-post-process-path {_HOOK}. Without it, slime would count an "
            "episode that has no reward as 0, and so move its group's advantages."
        )
    if args.group_rm or args.reward_key or args.eval_reward_key:
        raise RequestError(
            "Leave out --group-rm, --reward-key and --eval-reward-key. The server gives the reward."
        )
    if not isinstance(sample.prompt, list):
        raise RequestError(
            "The sample's prompt is not a list of messages. Pass --input-key prompt, and leave out "
            "--apply-chat-template: the template is applied later, with the task's tools."
        )
    if not (args.rollout_max_response_len or args.rollout_max_context_len):
        raise RequestError("Set --rollout-max-response-len or --rollout-max-context-len.")


def _policy(args: Any, sample: Any, sampling: dict[str, Any], state: Any, is_eval: bool) -> Policy:
    from slime.agent.parsing import parse_tool_uses
    from slime.utils.http_utils import post

    url = f"http://{args.sglang_router_ip}:{args.sglang_router_port}/generate"
    is_sticky = sample.session_id and getattr(args, "router_policy", None) == "consistent_hashing"
    headers = {"X-SMG-Routing-Key": sample.session_id} if is_sticky else None

    async def request(ids: list[int], room: int) -> Any:
        if state.aborted:
            raise _AbortedError
        limited = {**sampling, "max_new_tokens": room}
        body = {"input_ids": ids, "sampling_params": limited, "return_logprob": True}
        if args.use_rollout_routing_replay:
            body["return_routed_experts"] = True
        return (await post(url, body, headers=headers))["meta_info"]

    async def sample_tokens(ids: list[int], room: int) -> Sampled:
        """A reply goes on after an abort, as for new weights, or long ones would be lost most."""
        parts: list[Any] = []
        new: list[int] = []
        logprobs: list[float] = []
        empty_aborts = 0
        while empty_aborts < _MOST_EMPTY_ABORTS:
            about = await request(ids + new, room - len(new))
            if tokens := about.get("output_token_logprobs"):
                parts.append(about)
                new += [each[1] for each in tokens]
                logprobs += [each[0] for each in tokens]
            if about["finish_reason"]["type"] != "abort" or len(new) >= room:
                return Sampled(new, logprobs, parts)
            empty_aborts = 0 if tokens else empty_aborts + 1
        return Sampled([])

    async def parse(text: str, tools: Tools) -> tuple[str, list[tuple[str, str]]]:
        rest, calls, _ = parse_tool_uses(
            text, tools, getattr(args, "sglang_tool_call_parser", None)
        )
        return rest, [(call["name"], json.dumps(call["input"])) for call in calls]

    phase = "eval" if is_eval else "rollout"
    contexts = [
        getattr(args, f"{phase}_max_context_len"),
        getattr(args, "sglang_context_length", 0),
    ]
    return Policy(
        Chat(state.tokenizer, parse, "--sglang-tool-call-parser", args.apply_chat_template_kwargs),
        sample_tokens,
        sampling["max_new_tokens"],
        getattr(args, f"{phase}_max_prompt_len"),
        min(filter(None, contexts), default=None),
        f"--{phase}-max-prompt-len or --{phase}-max-context-len",
    )


def _step() -> int | None:
    from slime.rollout import sample_hooks

    return getattr(sample_hooks, "_current_rollout_id", None)  # only its hooks are told


def _labels(args: Any, sample: Any, is_eval: bool) -> dict[str, object]:
    step = _step()
    return {
        "run": args.wandb_group or (args.save and Path(args.save).name),
        "step": step,
        "progress": min(step / args.num_rollout, 1.0) if step and args.num_rollout else 0.0,
        "group": sample.group_index,  # with partial rollouts, it spans steps
        "phase": "eval" if is_eval else "train",
        "model": args.hf_checkpoint,
    }


def _fill(args: Any, sample: Any, transcript: Transcript, tokenizer: Any) -> None:
    sample.tokens = list(transcript.prompt_ids)
    for turn in transcript.turns:
        if turn.before:
            sample.append_response_tokens(args, tokens=turn.before, trainable=False)
        for about in turn.sampled.output:
            logprobs, ids, *_ = zip(*about["output_token_logprobs"], strict=True)
            sample.append_response_tokens(
                args, tokens=list(ids), log_probs=list(logprobs), meta_info=about
            )
    sample.response = tokenizer.decode(transcript.response_ids)
    sample.status = sample.Status.TRUNCATED if transcript.is_truncated else sample.Status.COMPLETED


@dataclass
class _Peers:
    """A group, or an environment's evaluation. The unscored get the others' mean.

    slime's dynamic filters and its mean of an evaluation read all rewards, once the last is in.
    """

    rewards: list[float] = field(default_factory=list)
    unscored: list[Any] = field(default_factory=list)

    def add(self, sample: Any) -> None:
        if sample.metadata["unscored"]:
            self.unscored.append(sample)
        else:
            self.rewards.append(sample.reward)
        if self.unscored and self.rewards:
            mean = statistics.fmean(self.rewards)
            for each in self.unscored:
                each.reward = mean


_peers: dict[tuple[int | None, object], _Peers] = {}


def _peers_of(name: object) -> _Peers:
    step = _step()
    while _peers and (oldest := next(iter(_peers)))[0] != step:
        del _peers[oldest]
    return _peers.setdefault((step, name), _Peers())
