"""Plays reference solutions through GRPOTrainer, whose sampler they stand in for."""

import asyncio
import json
import queue
import threading
from dataclasses import dataclass, field

from envserver.environment.agent import Agent
from envserver.episodes.scripts import follow
from envserver_client.trl import rollout
from envserver_protocol.results import AnyResult
from envserver_protocol.speech import MESSAGE

END = "<|im_end|>"


@dataclass
class Played:
    prompt_ids: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    """As the model wrote them."""
    steps: list = field(default_factory=list)
    """As the server sent them."""
    messages: list = field(default_factory=list)
    """As the trainer kept them."""
    tokens: int = 0
    reward: float | None = None


class _Reference(Agent):
    """Runs in a thread, and hands each of its calls to the sampler."""

    def __init__(self, solve, task, seed):
        self.seed, self.replies, self.results = seed, queue.SimpleQueue(), queue.SimpleQueue()
        self._has_ended = False
        threading.Thread(target=self._play, args=(solve, task), daemon=True).start()

    def _play(self, solve, task):
        try:
            asyncio.run(follow(solve, task, self))
        finally:
            self.replies.put("")

    async def call(self, tool, /, **arguments):
        if self._has_ended:
            return AnyResult(text="")
        call = json.dumps({"name": tool, "arguments": arguments}, ensure_ascii=False)
        is_message = tool == MESSAGE
        self.replies.put(
            arguments["content"] if is_message else f"<tool_call>\n{call}\n</tool_call>"
        )
        step = self.results.get()
        self._has_ended = step is None or step.done
        return AnyResult.model_validate(step.result) if step else AnyResult(text="")


def play_reference(trainer, loaded, row, monkeypatch):
    """The trainer's batch is that row alone, and no forward pass is made."""
    task = loaded.catalog.with_id(row["task_id"])
    reference, played = _Reference(loaded.class_for(task).solve, task, row["seed"]), Played()
    content_of, calculate = rollout.content_of, trainer._calculate_rewards

    def observe(step, *given, **named):
        played.steps.append(step)
        return content_of(step, *given, **named)

    def sample(prompts, *_, **__):
        if played.calls:
            assert len(played.steps) == len(played.calls), "A call of the reference has failed."
            reference.results.put(played.steps[-1])
        played.prompt_ids = played.prompt_ids or prompts[0]
        played.calls.append(reference.replies.get())
        return [trainer.processing_class.encode(played.calls[-1] + END)], None, None

    def keep(inputs, prompts, completions, ids):
        rewards = calculate(inputs, prompts, completions, ids)
        played.messages, played.tokens, played.reward = completions[0], len(ids[0]), rewards.item()
        return rewards

    with monkeypatch.context() as patch:
        patch.setattr(rollout, "content_of", observe)
        patch.setattr(trainer, "_generate_single_turn", sample)
        patch.setattr(trainer, "_calculate_rewards", keep)
        trainer.model.eval()
        try:
            trainer._generate_and_score_completions([row])
        finally:
            reference.results.put(None)
    return played
