"""What the adapters for verl and slime must both do, when their trainers' own code drives them.

Each trainer's `drive.py` takes its example's arguments. Then it reads a request from each line of
its input, plays one step, and prints the rollouts that its trainer would learn from.
"""

import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from envserver.journal import Journal
from envserver.lake import Filter, Lake
from tests.command_line import served, variables
from tests.sandbox.support import host_descendants, host_pids
from tests.talk import as_folder
from tests.trainers.engine import ABORT, Engine, call, write_model

EXAMPLES = Path(__file__).parents[2] / "examples"
TASKS = [
    {"id": "one", "prompt": "Make f return 1.", "tests": "assert f() == 1"},
    {"id": "two", "prompt": "Again.", "tests": "assert f() == 1", "split": "test"},
]
WRITE_1, WRITE_2 = (call("bash", command=f"echo 'def f(): return {n}' >solution.py") for n in "12")
RIGHT, WRONG = [WRITE_1, call("submit")], [WRITE_2, call("submit")]
# It runs an example's own Python, and notes the arguments with which that starts the trainer.
PYTHON = '#!/bin/sh\n[ "$1" = - ] && exec {python} -\nprintf "%s\\n" "$@" >arguments\n'


class Trainer:
    def __init__(self, folder, server, engine, driver, write_dataset, suffix):
        self.folder, self.server, self.engine = folder, server, engine
        self._driver, self._write_dataset, self._suffix = driver, write_dataset, suffix

    def step(self, *scripts, rows=None, settings=None, **request):
        """One group. `rollouts` has None in the place of a script that is not learnt from."""
        self.engine.load(scripts)
        request = {"n": len(scripts), "step": 3, "arguments": [], "is_eval": False, **request}
        request |= {"settings": settings, "rows": str(rows or self.rows("train"))}
        print(json.dumps(request), file=self._driver.stdin, flush=True)
        answer = json.loads(self._driver.stdout.readline())
        by_script = {}
        for rollout in answer.pop("rollouts"):
            number = self.decode(rollout["response"]).removeprefix("<think>")[0]
            by_script[int(number)] = rollout
        return {**answer, "rollouts": [by_script.get(n) for n in range(len(scripts))]}

    def step_with_a_death(self, *siblings, victim="sandbox", **request):
        """The group has one more episode, whose host is killed once the others are over."""
        with self.own_server() as host:
            journal = Journal(host.data)

            def kill():
                # A rollout leaves its tokens last, when it has its reward.
                while len(siblings) > sum(
                    bool(journal.read(file.stem).token_ids) for file in journal.files()
                ):
                    threading.Event().wait(0.05)
                launchers = host_descendants(host.pid) & host_pids("envserver-launcher")
                assert launchers
                for pid in launchers if victim == "sandbox" else [host.pid]:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                return call("bash", command="sleep 20")

            step = self.step(*siblings, [WRITE_1, kill], settings={"url": host.url}, **request)
        assert len(self.engine.played[-1]) == 2, "It did not die at the call after the kill."
        return {**step, "journal": journal}

    @contextlib.contextmanager
    def own_server(self, *arguments):
        data = Path(tempfile.mkdtemp(dir=self.folder))
        with served(data, "coding", "--tasks", self.folder / "tasks.json", *arguments) as server:
            server.data = data
            yield server

    def rows(self, name):
        """The example has written the splits of `coding`."""
        path = self.folder / "data" / f"{name}{self._suffix}"
        if not path.exists():
            self._write_dataset(path, name, self.server.url)
        return path

    def decode(self, ids):
        return self.engine.tokenizer.decode(ids, skip_special_tokens=False)


@contextlib.contextmanager
def driven(name, python, folder, write_dataset, suffix, **more_variables):
    (folder / "tasks.json").write_text(json.dumps(TASKS))
    others = [as_folder(folder, name) for name in ("desk", "counter")]
    serving = ["coding", *others, f"--tasks=coding={folder}/tasks.json"]
    with (
        served(folder / "server", *serving) as server,
        Engine(write_model(folder / "model")) as engine,
    ):
        for example in EXAMPLES.glob(f"{name}.*"):
            text = example.read_text().replace("http://localhost:8000", server.url)
            (folder / example.name).write_text(text)
        (folder / "python3").write_text(PYTHON.format(python=python))
        (folder / "python3").chmod(0o755)
        environment = variables(
            folder / "unused",
            PATH=f"{folder}:{os.environ['PATH']}",
            MODEL=str(folder / "model"),
            ENGINE_PORT=str(engine.server_port),
            ENVSERVER_RECONNECT_S="1",
            HF_HUB_OFFLINE="1",
            HF_HOME=str(folder / "cache"),
            OMP_NUM_THREADS="1",
            **more_variables,
        )
        running = {"cwd": folder, "env": environment, "text": True}
        subprocess.run([shutil.which("bash"), f"{name}.sh"], check=True, **running)
        arguments = (folder / "arguments").read_text().splitlines()
        command = [python, "-P", Path(__file__).parent / name / "drive.py", *arguments]
        threading.Thread(target=engine.serve_forever, daemon=True).start()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, **pipes, **running) as driver:
            try:
                yield Trainer(folder, server, engine, driver, write_dataset, suffix)
            finally:
                driver.kill()
                engine.shutdown()


def each(name, step):
    return [rollout and rollout[name] for rollout in step["rollouts"]]


class Contract:
    """A subclass gives the fixture `trainer`, and its trainer's arguments for these purposes."""

    short_response: tuple[str, ...]
    """Room for 150 tokens."""
    short_prompt: tuple[str, ...]
    wrong_parser: tuple[str, ...]
    context_option: str

    def test_tokens_masks_and_logprobs_are_those_that_were_sampled(self, trainer):
        step = trainer.step(RIGHT, [call("bash", command="echo é") + WRITE_2, "Done."])
        for rollout, turns in zip(step["rollouts"], trainer.engine.played, strict=True):
            assert rollout["prompt"] == turns[0][0]
            assert rollout["prompt"] + rollout["response"] == turns[-1][0] + turns[-1][1]
            sampled = list(itertools.compress(rollout["response"], rollout["mask"]))
            assert sampled == [token for _, ids, _ in turns for token in ids]
            assert sampled != trainer.engine.tokenizer.encode(trainer.decode(sampled)).ids
            logprobs = iter(logprob for _, _, logprobs in turns for logprob in logprobs)
            assert rollout["logprobs"] == [kept and next(logprobs) for kept in rollout["mask"]]
        shown = itertools.compress(rollout["response"], [1 - kept for kept in rollout["mask"]])
        results = trainer.decode(list(shown))
        assert results.startswith("\n<|im_start|>user\n<tool_response>\né")
        assert results.endswith("</tool_response><|im_end|>\n<|im_start|>assistant\n")
        assert results.count("<tool_response>") == 2

    def test_each_rollout_gets_its_own_reward(self, trainer):
        cases = [
            (1, RIGHT),
            (0, WRONG),
            (1, ["```python\ndef f(): return 1\n```"]),
            (1, [WRITE_1, "<tool_call>\n{not JSON\n</tool_call>"]),
            (1, [call("bash", comand="ls"), *RIGHT]),
            (0, ["I cannot."]),
            (1, [call("bash", command="echo 'def f(): return 1 # </think>' >solution.py"), "OK."]),
            (0, [f"<think>{WRITE_1}</think>No."]),
            (0, [f"<think>{WRITE_1}", "No."]),
        ]
        step = trainer.step(*(script for _, script in cases))
        assert each("reward", step) == [reward for reward, _ in cases]
        assert "Error: " in trainer.decode(step["rollouts"][4]["response"])

    def test_a_task_is_shown_only_its_own_tools(self, trainer):
        step = trainer.step([call("note", text="a"), "Done."], rows=trainer.rows("counter"))
        prompt = trainer.decode(each("prompt", step)[0])
        assert re.findall(r'"function": {"name": "(\w+)"', prompt) == ["note", "submit"]

    def test_a_conversation_goes_on_after_plain_text(self, trainer):
        asking = ["Which order?", call("hand_over", order="A7")]
        step = trainer.step(asking, ["A7"], rows=trainer.rows("desk"))
        assert each("reward", step) == [1, 0]
        assert "<|im_start|>user\nIt is A7." in trainer.decode(each("response", step)[0])

    def test_a_rollout_that_runs_out_of_tokens_is_graded_as_it_stands(self, trainer):
        step = trainer.step([WRITE_1, "x" * 200], ["x" * 200], arguments=self.short_response)
        assert each("reward", step) == [1, 0]
        assert [len(response) <= 150 for response in each("response", step)] == [True, True]
        assert [mask[-1] for mask in each("mask", step)] == [1, 1]

    def test_no_request_comes_so_near_the_context_that_sglang_would_refuse_it(self, trainer):
        trainer.step([WRITE_1, "Done."])
        second_input = len(trainer.engine.played[0][1][0])
        arguments = [f"{self.context_option}={second_input + 1}"]
        step = trainer.step([WRITE_1, "Done."], arguments=arguments)
        assert each("reward", step) == [1]
        assert len(trainer.engine.played[0]) == 1

    def test_no_odd_call_ends_an_episode_unscored(self, trainer):
        odd = [
            call("bash", command="echo \ud800\0") + call("") + call("\ud800") + call("(message)"),
            call("bash", command=float("nan")) + call("bash", command="printf '\\377<|im_end|>'"),
            '<tool_call>\n{"name": "bash", "arguments": [1e999]}\n</tool_call>',
            '<tool_call>\n{"name": 1, "arguments": null}\n</tool_call>',
            '<tool_call>\n{"name": "bash", "arguments": %s}\n</tool_call>'
            % ("[" * 300 + "]" * 300),
            "",
        ]
        step = trainer.step(*([WRITE_2, reply, "No.", "No."] for reply in odd))
        assert (step["errors"], each("reward", step)) == ("", [0] * len(odd))

    def test_a_batch_that_is_larger_than_the_server_waits_for_slots(self, trainer):
        slow = [call("bash", command="sleep 1"), *RIGHT]
        with trainer.own_server("--max-episodes=1", "--limit=wait_s=0.01") as host:
            step = trainer.step(slow, WRONG, RIGHT, settings={"url": host.url})
        assert each("reward", step) == [1, 0, 1]

    def test_a_reply_that_the_engine_aborts_leaves_out_only_its_episode(self, trainer):
        step = trainer.step(RIGHT, WRONG, [WRITE_1, ABORT])
        assert (step["errors"], each("reward", step)) == ("", [1, 0, None])

    @pytest.mark.parametrize("victim", ["sandbox", "server"])
    def test_a_killed_host_changes_no_siblings_advantage(self, trainer, victim):
        without = trainer.step(RIGHT, WRONG, RIGHT)
        step = trainer.step_with_a_death(RIGHT, WRONG, RIGHT, victim=victim)
        assert step["errors"] == ""
        expected = [(reward - 2 / 3) / statistics.stdev([1, 0, 1]) for reward in (1, 0, 1)]
        assert each("advantage", without) == pytest.approx(expected, abs=1e-4)
        assert each("advantage", step) == pytest.approx([*each("advantage", without), None])

    def test_a_lone_survivor_has_no_advantage(self, trainer):
        step = trainer.step_with_a_death(RIGHT)
        assert not any(each("advantage", step))
        assert step["errors"] == "" or "too few of its episodes" in step["errors"]

    def test_the_group_the_step_and_the_tokens_reach_the_lake(self, trainer):
        settings = {"url": trainer.server.url, "labels": {"purpose": "labels"}}
        first, second = (trainer.step(RIGHT, WRONG, step=n, settings=settings) for n in (7, 8))
        journal = Journal(trainer.folder / "server")
        ids = each("trajectory_id", first) + each("trajectory_id", second)
        one, two, later, _ = map(journal.read, ids)
        assert one.labels == two.labels
        expected = {"run": "coding", "step": 7, "rank": 0, "phase": "train", "progress": 0.07}
        assert one.labels.items() >= expected.items()
        assert later.labels["step"] == 8
        assert later.labels["group"] != one.labels["group"]
        with Lake(trainer.folder / "server") as lake:
            rows = lake.episodes(Filter(labels={"purpose": "labels"}))
        assert sorted(row["reward"] for row in rows) == [0, 0, 1, 1]
        rollout = first["rollouts"][0]
        assert one.notes[-1].token_ids == rollout["prompt"] + rollout["response"]

    def test_an_evaluation_is_labelled_and_its_mean_leaves_out_the_unscored(self, trainer):
        step = trainer.step_with_a_death(RIGHT, is_eval=True)
        assert step["mean_reward"] == 1
        episode = step["journal"].read(each("trajectory_id", step)[0])
        assert episode.labels["phase"] == "eval"

    def test_mistakes_are_named_before_anything_is_sampled(self, trainer):
        url = trainer.server.url
        # A process checks its parser once for each address.
        unchecked = {"url": url.replace("127.0.0.1", "localhost")}
        for words, request in [
            ("tokens with its tools", {"arguments": self.short_prompt}),
            ("to the model's format", {"arguments": self.wrong_parser, "settings": unchecked}),
            ("no setting 'max_turn'", {"settings": {"url": url, "max_turn": 1}}),
            ("Give the server's address", {"settings": {"max_turns": 1}}),
        ]:
            step = trainer.step(RIGHT, WRONG, **request)
            assert words in step["errors"]
            assert step["rollouts"] == [None, None]
            assert trainer.engine.played == []
