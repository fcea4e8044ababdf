"""verifiers' own rollout code plays against real servers. Only vLLM is stood in."""

import contextlib
import itertools
import json
import os
import re
import signal
import statistics
import subprocess
import tomllib
from pathlib import Path

import httpx
import pytest

from envserver.lake import Filter, Lake
from envserver.lake.location import open_journal
from tests.command_line import served, variables
from tests.leftovers import wait_for
from tests.sandbox.support import host_descendants, host_pids
from tests.talk import as_folder
from tests.trainers.verifiers.engine import MERGED, CutOff, Engine, call, decode, write_tokenizer

pytestmark = pytest.mark.trainers

HERE = Path(__file__).parent
EXAMPLE = tomllib.loads((HERE.parents[2] / "examples/prime_rl.toml").read_text())
TASK = {"id": "one", "prompt": "Make f return 1.", "tests": "assert f() == 1"}
TWO_TOOL_SETS = """
from envserver_coding import Coding

class Sets(Coding):
    @classmethod
    def tasks(cls, query):
        task = super().tasks(query)[0]
        return [task.model_copy(update={"id": i, "tools": t}) for i, t in SETS.items()]

SETS = {"every": None, "few": ("bash",)}
"""
RIGHT, WRONG = (call("bash", command=f"echo 'def f(): return {n}' >solution.py") for n in (1, 2))
SUBMIT = call("submit")


def with_two_tool_sets(parent):
    (folder := parent / "sets").mkdir()
    (folder / "environment.py").write_text(TWO_TOOL_SETS)
    (folder / "openenv.yaml").write_text("name: sets\nenvserver:\n  class: environment:Sets\n")
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_tokenizer(tmp_path_factory.mktemp("verifiers"))
    (folder / "tasks.json").write_text(json.dumps([TASK]))
    return folder


@pytest.fixture(scope="module")
def server(folder):
    others = ["math", as_folder(folder, "desk"), with_two_tool_sets(folder)]
    tasks = f"--tasks=coding={folder}/tasks.json"
    with served(folder / "data", "coding", *others, tasks) as server:
        yield server


@pytest.fixture(scope="module")
def driver(trainer_python, folder):
    settings = {"HF_HUB_OFFLINE": "1", "ENVSERVER_RECONNECT_S": "1", "PRL_RUN_NAME": "from-prime"}
    with subprocess.Popen(
        [trainer_python("verifiers"), "-P", HERE / "drive.py"],
        env=variables(folder / "unused", HOME=str(folder), **settings),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


class RefusedError(Exception):
    pass


@pytest.fixture
def play(driver, server, folder):
    """Plays one group with the example's configuration. Gives a trace for each script."""

    def play(*scripts, task_id=None, agent=None, timeout=None, extra=None, **taskset):
        env = EXAMPLE["orchestrator"]["train"]["source"][0]["env"]
        env = {
            "taskset": env["taskset"] | {"url": server.url} | taskset,
            "agent": env["agent"] | (agent or {}),
            "timeout": timeout or {},
        }
        with Engine(scripts) as engine:
            client = {"base_url": engine.url, "api_key_var": "NO_KEY"}
            client |= {"renderer": {"name": "qwen3"}, "renderer_model_name": str(folder)}
            sampling = {"temperature": 0.7, "extra_body": {"cache_salt": "0", **(extra or {})}}
            group = {"env": env, "task_id": task_id, "size": len(scripts)}
            job = {**group, "client": client, "sampling": sampling}
            print(json.dumps(job), file=driver.stdin, flush=True)
            answer = json.loads(driver.stdout.readline())
            engine.shutdown()
        if "refusal" in answer:
            raise RefusedError(answer["refusal"])
        traces = {trace["id"]: trace for trace in answer["traces"]}
        played = [traces.pop(id_) | {"turns": r.turns} for id_, r in engine.rollouts.items()]
        return played + list(traces.values())

    return play


def rewards_of(traces):
    return [None if trace["error"] else trace["reward"] for trace in traces]


def trajectories_in(data):
    with Lake(data) as lake:
        rows = lake.episodes(Filter())
    return [open_journal(data).read(row["trajectory_id"]) for row in rows]


def advantages_of(traces):
    """prime-rl is not on PyPI, so this restates its `GRPOAlgorithm.score_group`."""
    kept = [t for t in traces if not t["error"] and any(any(b["mask"]) for b in t["branches"])]
    mean = statistics.fmean(trace["reward"] for trace in kept)
    return [trace["reward"] - mean if trace in kept else None for trace in traces]


def test_the_tokens_are_those_that_were_sampled_and_the_rewards_are_right(play):
    traces = play(
        [f"<think>\nA banana, café.\n</think>\n\n{RIGHT}", call("bash", command="ls"), SUBMIT],
        [f"{WRONG}\n{call('bash', command='echo and more')}", "Done, and all is well."],
        [call("no_such_tool"), call("bash", banana=1), f"{RIGHT}\n{SUBMIT}\n{WRONG}"],
    )
    assert rewards_of(traces) == [1, 0, 1]
    for trace in traces:
        [branch] = trace["branches"]
        prompt, ids, _ = trace["turns"][-1]
        assert branch["ids"] == prompt + ids
        mask, logprobs = [False] * len(branch["ids"]), [0] * len(branch["ids"])
        for prompt, ids, sampled in trace["turns"]:
            span = slice(len(prompt), len(prompt + ids))
            assert branch["ids"][: span.stop] == prompt + ids
            mask[span], logprobs[span] = [True] * len(ids), sampled
        assert (branch["mask"], branch["logprobs"]) == (mask, logprobs)
        assert MERGED in branch["ids"]
    assert "solution.py" in decode(traces[0]["turns"][2][0]).rpartition("<tool_response>")[2]
    assert decode(traces[2]["turns"][2][0]).count("<tool_response>\nError: ") == 2


def test_each_task_is_shown_only_its_own_tools(play):
    [every], [few] = (play([SUBMIT], task_id=n, environment="sets") for n in ("every", "few"))
    assert few["tools"] == ["bash", "submit"]
    assert set(few["tools"]) < set(every["tools"])
    assert re.findall(r'"name": "(\w+)"', decode(few["turns"][0][0])) == few["tools"]


def test_a_plain_last_message_is_the_answer(play):
    def says(words, error=0):
        return [lambda prompt: words.format(eval(re.search(r"What is (.*)\?", prompt)[1]) + error)]

    def is_cut_off(prompt):
        return CutOff(says("<think>\nThe answer is {}")[0](prompt))

    scripts = says("It is {}."), says("It is {}.", 1), says("<think>\n{}\n</think>"), [is_cut_off]
    traces = play(*scripts, environment="math", level=1)
    assert rewards_of(traces) == [1, 0, 0, 0]
    assert "<tools>" not in decode(traces[0]["turns"][0][0])
    assert rewards_of(play(["```python\ndef f(): return 1\n```"], [RIGHT, "Done."])) == [1, 1]


def test_a_large_source_is_played_without_being_listed(play, tmp_path):
    rows = (json.dumps(TASK | {"id": f"t{n}", "prompt": f"Task {n}."}) for n in range(2001))
    (tmp_path / "many.jsonl").write_text("\n".join(rows))
    with served(tmp_path / "data", "coding", "--tasks", tmp_path / "many.jsonl") as large:
        traces = play([RIGHT, SUBMIT], [SUBMIT], url=large.url)
    assert rewards_of(traces) == [1, 0]
    for trace in traces:
        assert "not yet fetched" in trace["row"]
        assert trace["task_id"] == "t0"
        assert "Task 0." in decode(trace["turns"][0][0])


def test_a_conversation_goes_on_after_plain_text(play):
    traces = play(
        ["Which order?", call("hand_over", order="A7")],
        ["mumble", "Which order?", "A7 it is."],
        ["A7, I guess."],
        ["outage"],
        environment="desk",
    )
    assert rewards_of(traces) == [1, 1, 0, None]
    prompt, ids, _ = traces[0]["turns"][1]
    assert "<|im_start|>user\nIt is A7. (1)<|im_end|>" in decode(prompt)
    assert [branch["ids"] for branch in traces[0]["branches"]] == [prompt + ids]


def test_a_rollout_that_meets_a_limit_is_graded_as_it_stands(play):
    full = (400, "This model's maximum context length is 8192 tokens.")
    traces = play([RIGHT, RIGHT], [RIGHT, full], [WRONG, full], agent={"max_turns": 2})
    assert rewards_of(traces) == [1, 1, 0]
    assert traces[0]["stop"] == "max_turns"


def test_an_engine_that_fails_leaves_no_reward_and_no_open_episode(play, server):
    traces = play([RIGHT, (500, "out of memory")], [(400, "The prompt is too long.")], [SUBMIT])
    assert rewards_of(traces) == [None, None, 0]
    assert "out of memory" in traces[0]["error"]
    wait_for(lambda: httpx.get(f"{server.url}/stats").json()["episodes"] == 0)


@pytest.mark.parametrize("stage", ["setup", "rollout"])
def test_a_rollout_that_verifiers_cuts_short_leaves_no_open_episode(play, server, stage):
    def ended():
        return sum(httpx.get(f"{server.url}/stats").json()["ended"].values())

    wait_for(lambda: httpx.get(f"{server.url}/stats").json()["episodes"] == 0)
    before = ended()
    [trace] = play([SUBMIT], agent={"timeout": {stage: 1e-9}})
    assert rewards_of([trace]) == [None]
    wait_for(lambda: ended() == before + 1)


def test_a_reply_that_the_engine_breaks_off_is_not_graded(play):
    assert rewards_of(play([RIGHT, CutOff("I wi", "abort")], [RIGHT, CutOff("I wi")])) == [None, 1]
    looping = play([CutOff("no no no", "repetition")], extra={"repetition_detection": {}})
    assert rewards_of(looping) == [0]


def test_a_reply_that_verifiers_cannot_read_or_send_is_no_escape(play):
    unreadable = [call(5), "<tool_call>\n" + "[" * 100_000 + "\n</tool_call>"]
    unsendable = [call("\ud800"), call("bash").replace("{}", '"\\ud800"')]
    # A failed request is made three times.
    scripts = [[RIGHT, *[reply] * 3] for reply in unreadable] + [[call(5)] * 3]
    scripts += [[reply, RIGHT, SUBMIT] for reply in unsendable]
    scripts += [[RIGHT, (500, "Failed to parse input at pos 22: ?")]]
    traces = play(*scripts)
    assert rewards_of(traces) == [1, 1, 0, 1, 1, 1]
    for trace in traces[3:5]:
        learnt = [n for b in trace["branches"] for n in itertools.compress(b["ids"], b["mask"])]
        assert learnt == [n for _, ids, _ in trace["turns"] for n in ids]


@pytest.mark.parametrize("victim", ["sandbox", "server"])
def test_a_killed_host_changes_no_siblings_advantage(play, folder, tmp_path, victim):
    siblings = [RIGHT, SUBMIT], [WRONG, SUBMIT], [RIGHT, SUBMIT]
    with served(tmp_path, "coding", "--tasks", folder / "tasks.json") as host:
        without = advantages_of(play(*siblings, url=host.url))

        def kill(_):
            # A sibling leaves its messages once it has its reward.
            wait_for(lambda: sum(bool(each.notes) for each in trajectories_in(tmp_path)) == 6, 300)
            launchers = host_descendants(host.pid) & host_pids("envserver-launcher")
            for pid in launchers if victim == "sandbox" else [host.pid]:
                with contextlib.suppress(ProcessLookupError):  # a sibling's, which was closing
                    os.kill(pid, signal.SIGKILL)
            return call("bash", command="sleep 20")

        traces = play(*siblings, [RIGHT, kill, SUBMIT], url=host.url)
    assert without == pytest.approx([1 / 3, -2 / 3, 1 / 3])
    assert advantages_of(traces) == [*without, None]
    assert "has no reward" in traces[3]["error"]


def test_a_group_that_is_larger_than_the_server_waits_for_slots(play, folder, tmp_path):
    scripts = [[call("bash", command="sleep 1"), each, SUBMIT] for each in (RIGHT, WRONG, RIGHT)]
    full = ["--max-episodes=1", "--limit=wait_s=0.01"]
    with served(tmp_path, "coding", "--tasks", folder / "tasks.json", *full) as host:
        assert advantages_of(play(*scripts, url=host.url)) == pytest.approx([1 / 3, -2 / 3, 1 / 3])


def test_the_group_and_the_step_reach_the_lake(play, folder):
    labels = {"run": "labelled"}
    first = play([RIGHT, SUBMIT], [SUBMIT], extra={"cache_salt": "7"}, labels=labels)
    second = play([SUBMIT], extra={"cache_salt": "8"}, labels=labels)
    [unnamed] = play([SUBMIT])
    journal = open_journal(folder / "data")
    one, two, later, other = (journal.read(t["trajectory_id"]) for t in [*first, *second, unnamed])
    assert one.labels == two.labels
    assert one.start.seed == two.start.seed
    expected = {"run": "labelled", "step": 7, "phase": "train", "model": "policy"}
    assert one.labels.items() >= {**expected, "temperature": 0.7}.items()
    assert (later.labels["step"], other.labels["run"]) == (8, "from-prime")
    assert later.labels["group"] != one.labels["group"]
    roles = [message["role"] for message in one.notes[-1].messages]
    assert roles == ["user", "assistant", "tool", "assistant", "tool"]
    with Lake(folder / "data") as lake:
        assert sorted(row["reward"] for row in lake.episodes(Filter(**labels))) == [0, 0, 1]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"agent": {"harness": {"id": "bash"}}}, "Leave env.agent.harness"),
        ({"agent": {"timeout": {"scoring": 60}}}, "Leave env.agent.timeout.scoring"),
        ({"timeout": {"episode": 60}}, "Leave env.timeout.episode"),
        ({"environment": "codign"}, "codign"),
        ({"split": "nope"}, "nope"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_rollout(play, settings, words):
    with pytest.raises(RefusedError, match=words):
        play([SUBMIT], **settings)
