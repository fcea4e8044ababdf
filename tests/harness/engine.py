"""A scripted stand-in for vLLM, whose sampled ids are not what any tokenizer would give again."""

import itertools
import json
import random

from tests.rollout.stand_in_model import StandInModel, completion, tool_call

KEY = "the-real-api-key"
SOLVE = "echo 'def f(): return 1' > solution.py"
DONE = {"role": "assistant", "content": "Done."}


def numbered(number, name, arguments):
    """A call with an id of its own."""
    reply = tool_call(name, arguments)
    reply["tool_calls"][0]["id"] = f"call_{number}"
    return reply


def shell(*commands):
    """Plays these through the harness's own shell tool, and then stops as that harness wants."""

    def script(request):
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        if turn < len(commands):
            is_codex = any(
                t["function"]["name"] == "exec_command" for t in request.get("tools", ())
            )
            if is_codex:  # without the wait, a command that is slow to end would be left running
                arguments = {"cmd": commands[turn], "yield_time_ms": 30_000}
                return numbered(turn, "exec_command", arguments)
            return numbered(turn, "bash", {"command": commands[turn]})
        if (end := "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT") in json.dumps(request["messages"]):
            return tool_call("bash", {"command": f"echo {end}"})
        return DONE

    return script


class Engine(StandInModel):
    def __init__(self, script, spelling="token_ids"):
        super().__init__(self._complete)
        self.sampled = {}
        """By the ids of each prompt: those of its reply, and their log-probabilities."""
        self.usage = {"prompt_tokens": 10, "completion_tokens": 3}
        self._numbers = itertools.count()
        self._script, self._spelling, self._dice = script, spelling, random.Random(0)

    def _complete(self, request):
        if isinstance(message := self._script(request), tuple):
            return message
        if self._spelling is None:
            return completion(message)
        prompt = [next(self._numbers), *json.dumps(request["messages"]).encode()[-300:]]
        ids = [self._dice.randrange(200_000) for _ in range(self._dice.randrange(3, 30))]
        logprobs = [-self._dice.random() for _ in ids]
        self.sampled[tuple(prompt)] = ids, logprobs
        return completion(
            message,
            top={
                "prompt_token_ids": prompt,
                "id": "chat",
                "model": request["model"],
                "usage": self.usage,
            },
            finish_reason="tool_calls" if message.get("tool_calls") else "stop",
            logprobs={"content": [{"token": "", "logprob": each} for each in logprobs]},
            **{self._spelling: ids},
        )


def as_sampled(calls):
    return {tuple(c.prompt_token_ids): (c.completion_token_ids, c.logprobs) for c in calls}
