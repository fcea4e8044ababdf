"""Train with verl on envserver's environments. `docs/verl.md` is the guide.

Only playing needs verl, so it is imported there, and a data set can be written without it.
"""

import asyncio
import itertools
import logging
import os
import sys
import uuid
import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from envserver_client.errors import EpisodeLostError, RequestError
from envserver_client.training.chat import Chat, Tools
from envserver_client.training.failures import raising
from envserver_client.training.files import replacing, rows_at
from envserver_client.training.rollout import Policy, roll_out
from envserver_client.training.rows import Mix
from envserver_client.training.settings import Settings
from envserver_client.training.transcript import Sampled, Transcript

__all__ = ["AgentLoop", "write_dataset"]

_ROWS_A_PART = 20_000

logger = logging.getLogger("envserver_client.training")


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
    """Write the Parquet file for `data.train_files` or `data.val_files`.

    Args:
        name: An environment; a list of them; or a dict that gives each its weight in the mix.
        url: A server, or one for each name.
        split: By default the first that has tasks.
        size: By default as many rows as there are tasks. A repeated task gets a new seed.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = (
        {
            "agent_name": "envserver",
            "data_source": row["environment"],
            "prompt": row.pop("prompt"),
            "reward_model": {"style": "rule", "ground_truth": ""},  # validation reads it
            "extra_info": {"index": index, **row},
        }
        for index, row in enumerate(
            rows_at(name, url, token, split, level, size, seed, system_prompt)
        )
    )
    parts = map(pa.Table.from_pylist, iter(lambda: list(itertools.islice(rows, _ROWS_A_PART)), []))
    with replacing(path) as draft:
        pq.write_table(pa.concat_tables(parts), draft)


class AgentLoop:
    """The `_target_` of an entry in verl's `agent_loop_config_path`, which makes one an episode."""

    def __init__(
        self,
        trainer_config: Any,
        server_manager: Any,
        tokenizer: Any,
        envserver: Any = None,
        **others: Any,
    ) -> None:
        self._config, self._given = trainer_config.config, envserver
        self._rollout = self._config.actor_rollout_ref.rollout
        self._engine, self._tokenizer = server_manager, tokenizer

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> Any:
        """An `AgentLoopOutput`, or for an episode that has no reward an empty list."""
        if not self._config.trainer.get("use_v1"):
            raise RequestError(
                "Set trainer.use_v1=True. verl's older trainer cannot leave out an episode that "
                "has no reward, and would train on it as a failure."
            )
        # verl tells a loop nothing of validation or of its worker, but the awaiting method knows.
        caller = sys._getframe(1).f_locals
        is_eval = bool(caller.get("trajectory", {}).get("validate"))
        group = _groups.setdefault(row["uid"], _Group())
        group.join()
        output = None
        try:
            output = await self._play(sampling_params, row, is_eval)
        except Exception as error:
            # verl only logs it, and where it replaces failed groups would do so for ever. This way
            # the trainer gets the error when it next hands the worker a row.
            if worker := caller.get("self"):
                worker._run_prompt = raising(error)
            raise
        finally:
            group.leave(is_scored=output is not None)
        if not is_eval and not await group.can_be_compared():
            # As a failed group, which verl replaces where it can. An empty one crashes its filter.
            raise EpisodeLostError("The group is left out: too few of its episodes have a reward.")
        return [] if output is None else output

    async def _play(self, sampling: dict[str, Any], row: dict[str, Any], is_eval: bool) -> Any:
        from verl.experimental.agent_loop.tool_parser import ToolParser

        settings = self._settings()
        parser = ToolParser.get_tool_parser(self._rollout.multi_turn.format, self._tokenizer)
        request_id = uuid.uuid4().hex  # keeps an episode on one engine, for its prefix cache
        if stops := parser.stop_token_ids:
            stops = [*(sampling.get("stop_token_ids") or ()), *stops]
            sampling = {**sampling, "stop_token_ids": stops}

        async def sample(ids: list[int], room: int) -> Sampled:
            try:
                output = await self._engine.generate(
                    request_id=request_id,
                    prompt_ids=ids,
                    sampling_params={**sampling, "max_tokens": room},
                )
            except Exception:  # one of its engines may be gone, while the others go on
                logger.exception("The inference engine failed.")
                return Sampled([])
            if output.stop_reason in ("aborted", "abort"):
                return Sampled([])
            return Sampled(list(output.token_ids), output.log_probs or None, output)

        async def parse(text: str, tools: Tools) -> tuple[str, list[tuple[str, str]]]:
            ids = self._tokenizer.encode(text, add_special_tokens=False)  # only to be read
            rest, calls = await parser.extract_tool_calls(ids, list(map(_schema_of, tools)))
            return rest, [(call.name, call.arguments) for call in calls]

        template_arguments = self._config.data.get("apply_chat_template_kwargs") or {}
        option = "actor_rollout_ref.rollout.multi_turn.format"
        policy = Policy(
            Chat(self._tokenizer, parse, option, template_arguments),
            sample,
            self._rollout.response_length,
            self._rollout.prompt_length,
            self._rollout.max_model_len,
            "data.max_prompt_length and actor_rollout_ref.rollout.max_model_len",
        )
        task = {**row["extra_info"], "prompt": row["raw_prompt"]}
        labels = self._labels(row, is_eval) | {"temperature": sampling.get("temperature")}
        transcript, ending = await roll_out(task, policy, settings, labels)
        if ending.reward is None:
            return None
        return _output_of(transcript, ending.reward, ending.trajectory_id)

    def _settings(self) -> Settings:
        from omegaconf import OmegaConf

        given = self._given
        given = OmegaConf.to_object(given) if OmegaConf.is_config(given) else given
        settings = Settings.of(given, "actor_rollout_ref.rollout.agent.agent_loop_config_path")
        turns = settings.max_turns or self._rollout.multi_turn.max_assistant_turns
        return replace(settings, max_turns=turns)

    def _labels(self, row: Mapping[str, Any], is_eval: bool) -> dict[str, object]:
        trainer, model = self._config.trainer, self._config.actor_rollout_ref
        step = int(row["global_steps"])
        # If it is not set, verl works it out and writes it into the optimizer's settings.
        steps = trainer.total_training_steps or model.actor.optim.total_training_steps
        return {
            "run": trainer.experiment_name,
            "step": step,
            "progress": min(step / steps, 1.0) if steps > 0 else None,
            "group": str(row["uid"]),
            "phase": "eval" if is_eval else "train",
            "model": model.model.path,
        }


class _Group:
    """verl takes a lone episode's raw reward for its advantage, so a lone survivor must go too.

    One worker begins all of a group's episodes at once, so each joins before any leaves.
    """

    def __init__(self) -> None:
        self._size = self._playing = self._scored = 0
        self._is_decided = asyncio.Event()

    def join(self) -> None:
        self._size += 1
        self._playing += 1

    def leave(self, *, is_scored: bool) -> None:
        self._playing -= 1
        self._scored += is_scored
        if self._scored > 1 or not self._playing:
            self._is_decided.set()

    async def can_be_compared(self) -> bool:
        await self._is_decided.wait()
        return self._scored >= min(self._size, 2)


_groups: weakref.WeakValueDictionary[str, _Group] = weakref.WeakValueDictionary()


def _output_of(transcript: Transcript, reward: float, trajectory_id: str | None) -> Any:
    from verl.experimental.agent_loop.agent_loop import AgentLoopMetrics, AgentLoopOutput

    first, last = (transcript.turns[place].sampled.output for place in (0, -1))
    return AgentLoopOutput(
        prompt_ids=transcript.prompt_ids,
        response_ids=transcript.response_ids,
        response_mask=transcript.mask,
        response_logprobs=transcript.logprobs,
        routed_experts=last.routed_experts,
        reward_score=reward,
        num_turns=2 * len(transcript.turns),
        metrics=AgentLoopMetrics(),
        extra_fields={
            **first.extra_fields,
            "max_global_steps": last.extra_fields.get("max_global_steps"),
            "reward_extra_info": {},
            "trajectory_id": trajectory_id,
        },
    )


def _schema_of(tool: Mapping[str, Any]) -> Any:
    """For parsers, which need one type for each argument. They read an `object` as JSON."""
    from verl.tools.schemas import OpenAIFunctionToolSchema

    def type_of(schema: Mapping[str, Any]) -> str:
        kinds = [each.get("type") for each in schema.get("anyOf", [schema])]
        return next((k for k in ("string", "number", "integer", "boolean") if k in kinds), "object")

    given = tool["function"]["parameters"].get("properties", {})
    properties = {name: {"type": type_of(schema)} for name, schema in given.items()}
    function = {**tool["function"], "parameters": {"type": "object", "properties": properties}}
    return OpenAIFunctionToolSchema(type="function", function=function)
