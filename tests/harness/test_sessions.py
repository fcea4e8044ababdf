"""The session factory, under TRL's own rollout loop. The trainer around that loop needs vLLM."""

import asyncio
import contextlib
import json
import pickle
import queue

import pytest

from envserver.lake import Lake
from envserver.rollout import harness_sessions
from envserver_protocol.errors import EnvserverError
from tests.harness.engine import SOLVE, shell
from tests.harness.small_agent import agent

pytestmark = pytest.mark.slow


@pytest.fixture
def sessions(tmp_path, monkeypatch, tasks):
    monkeypatch.setenv("ENVSERVER_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")

    def sessions(engine, command, **more):
        made = harness_sessions(
            "coding", engine.url, "tiny", "command", command=command, tasks=tasks, **more
        )
        return pickle.loads(pickle.dumps(made))

    return sessions


def prompt_of(factory):
    (task,) = factory._loaded.catalog.across_splits().values()
    return [{"role": "user", "content": task.prompt}]


def test_trls_loop_gets_the_sampled_tokens_and_the_reward(sessions, start_engine, tmp_path):
    from accelerate import PartialState
    from trl import AsyncGRPOConfig
    from trl.experimental.async_grpo.openenv_harness import HarnessAsyncGRPOTrainer

    from tests.training.tiny_model import tokenizer_for

    PartialState(cpu=True)
    engine = start_engine(shell(SOLVE))
    shared = ("model_version_value", "token_allowance", "heartbeat_value", "failed_event")
    loop = HarnessAsyncGRPOTrainer.loop_cls(
        harness_session_factory=sessions(engine, agent()),
        config=AsyncGRPOConfig(str(tmp_path), temperature=0.7, use_cpu=True, bf16=False),
        model_name="tiny",
        dataset=[],
        reward_funcs=[],
        processing_class=tokenizer_for([]),
        eos_token_ids=[0],
        **dict.fromkeys(["rollout_buffer", "exception_info_queue", "metrics_queue"], queue.Queue()),
        **dict.fromkeys(shared),
    )

    async def generate_a_group(prompt):
        return await asyncio.gather(*(loop.generate_one(prompt, [], group_id=5) for _ in range(3)))

    with contextlib.closing(loop._factory) as factory:
        rollouts = asyncio.run(generate_a_group(prompt_of(factory)))
    turns = [turn for rollout in rollouts for turn in rollout.turns]
    assert [rollout.reward for rollout in rollouts] == [1, 1, 1]
    assert {
        tuple(t.prompt_ids): (t.output_ids, t.output_log_probs) for t in turns
    } == engine.sampled
    assert {(r["temperature"], r["top_p"]) for r in engine.requests} == {(0.7, 1)}
    with Lake(tmp_path / "data") as lake:
        assert [(row["group_id"], row["result"]) for row in lake.episodes()] == [
            ("5", "passed")
        ] * 3


def test_a_session_can_time_out_be_played_by_its_tools_or_be_closed(sessions, start_engine):
    from openenv.core.harness import ResourceSessionFactory

    engine = start_engine(shell(SOLVE))
    with contextlib.closing(sessions(engine, "sleep 1000")()) as factory:
        assert isinstance(factory, ResourceSessionFactory)
        hanging, stepped, closed = (factory.create(prompt_of(factory)) for _ in range(3))
        with pytest.raises(TimeoutError):
            hanging.wait_for_completion(0.5)
        assert hanging.verify([]).env_reward == 0

        assert "bash" in [tool.name for tool in stepped.list_tools()]
        assert stepped.call_tool("bash", {"command": SOLVE}).error is None
        assert stepped.verify([]).env_reward == 1
        closed.close()
        assert closed.verify([]).env_reward is None
        with pytest.raises(EnvserverError, match="no task with the prompt"):
            factory.create("Another task.")


@pytest.mark.parametrize(("split", "task_id"), [(None, "train"), ("test", "test")])
def test_a_prompt_is_looked_up_in_one_split(sessions, start_engine, tasks, split, task_id):
    row = {"prompt": "The same.", "tests": "assert f() == 1"}
    tasks.write_text(json.dumps([{**row, "id": each, "split": each} for each in ("test", "train")]))
    with contextlib.closing(sessions(start_engine(shell()), "true", split=split)()) as factory:
        prompt = factory._loaded.catalog.tasks()[0].prompt
        for seed in range(3):
            with contextlib.closing(factory.create(prompt, seed)) as session:
                assert session._episode.start.task_id == task_id
