"""What each export holds. `tests/training/test_exports.py` trains on them."""

import json
import random

import pyarrow.parquet
import pytest

from envserver.lake import Filter, Lake, LakeError
from envserver.lake.export.exact_json import exact_json
from envserver.rollout import ChatModel, rollouts
from envserver_client import Env
from tests.command_line import run_envserver, served
from tests.harbor import with_harbor
from tests.hub.stand_in_hub import stand_in_hub
from tests.lake.contents import ids_of
from tests.lake.planted import ODD_ARGUMENTS, RIGHT, WRONG, go_on, play, write, write_tasks
from tests.rollout.stand_in_model import StandInModel, completion, tool_call

READ_WITH_HARBOR = """
from harbor.models.trajectories import Trajectory
files = sorted(pathlib.Path(sys.argv[1]).glob("*/trajectories/*.json"))
print(sum(len(Trajectory.model_validate_json(file.read_text()).steps) > 1 for file in files))
"""


@pytest.fixture
def export(lake, tmp_path):
    def export(kind, where=None, **options):
        lake.export(kind, tmp_path / "rows.jsonl", where, **options)
        return [json.loads(line) for line in (tmp_path / "rows.jsonl").open()]

    return export


def calls_in(messages):
    return [call["function"] for message in messages for call in message.get("tool_calls", ())]


def test_sft_has_successes_once_and_no_test_split(export, planted):
    rows = export("sft")
    names = ("passed", "always solved", "near duplicate", "rare recovery")
    wanted = [each for name in names for each in planted.ids[name]] + planted.ids["forks"][:3]
    assert ids_of(row for row in rows if row["task_id"] != "flaky") == sorted(wanted)
    assert sum(row["task_id"] == "flaky" for row in rows) == 1
    more = set(ids_of(export("sft", include_test=True))) - set(ids_of(rows))
    assert more == {planted.one("held out"), planted.one("in evaluation")}
    assert len(export("sft", Filter(task="copied"), similarity=0.8)) == 1
    assert len(export("sft", Filter(task="easy"), best=True)) == 1
    assert len(export("sft", Filter(task="hard", min_reward=0))) == 5


def test_the_best_of_equals_is_not_one_that_broke_off(tmp_path):
    data, tasks = tmp_path / "data", write_tasks(tmp_path / "tasks.json")
    with served(data, "coding", "--tasks", tasks) as server, Env(server.url) as env:
        env.reset(task_id="easy", seed=0, labels={"run": "first"})
        env.call("write_file", path="solution.py", content=RIGHT)
        assert env.call("submit", answer='<tool_call>{"name": "subm').reward == 1
        whole = play(env, "easy", write(RIGHT))
        env.reset(task_id="easy", seed=0, labels={"run": "first"})
        env.call("write_file", path="solution.py", content=RIGHT)
        assert env.finish().reward == 1
    with Lake(data) as lake:
        lake.export("sft", tmp_path / "rows.jsonl", best=True)
    assert json.loads((tmp_path / "rows.jsonl").read_text())["trajectory_id"] == whole


def test_sft_is_whole_or_by_turn(export):
    (row,) = export("sft", Filter(task="hard"))
    assert [each["role"] for each in row["messages"]] == ["user", *["assistant", "tool"] * 4]
    assert calls_in(row["messages"])[1] == {"name": "bash", "arguments": ODD_ARGUMENTS}
    assert "bash" in [tool["function"]["name"] for tool in json.loads(row["tools"])]
    turns = export("sft", Filter(task="hard"), by_turn=True)
    assert [each["prompt"] + each["completion"] for each in turns] == [
        row["messages"][:end] for end in (2, 4, 6, 8)
    ]


def test_dpo_pairs_a_better_with_a_worse_episode_of_one_task(export, lake):
    episodes = {row["trajectory_id"]: row for row in lake.episodes()}
    for pairs in ("task", "hard"):
        rows = export("dpo", pairs=pairs)
        assert {row["task_id"] for row in rows} == {
            "plain/0",
            "plain/1",
            "hard",
            "copied",
            "forked",
        }
        for row in rows:
            better, worse = episodes[row["trajectory_id"]], episodes[row["rejected_id"]]
            assert (better["task_id"], better["reward"], worse["reward"]) == (
                worse["task_id"],
                1,
                0,
            )
            assert [each["role"] for each in row["prompt"]] == ["user"]


def test_a_hard_negative_is_the_failure_most_like_the_success(export):
    wanted = Filter(
        task="plain/0", where="result = 'passed' OR list_contains(tools_used, 'fly') OR steps = 2"
    )
    row = export("dpo", wanted, pairs="hard")[0]
    assert [call["name"] for call in calls_in(row["rejected"])] == ["write_file", "submit"]


def test_forks_are_compared_from_the_state_that_they_share(export, planted):
    rows = export("dpo", pairs="forks")
    assert {row["rejected_id"] for row in rows} == {planted.one("parent"), planted.ids["forks"][3]}
    for row in rows:
        assert calls_in(row["prompt"])[0]["arguments"] == {"command": "echo shared step"}
        assert calls_in(row["chosen"])[0]["arguments"]["content"].startswith(RIGHT)


def test_kto_labels_by_the_verdict_and_leaves_out_the_unscored(export):
    rows = export("kto")
    assert {(row["label"], row["reward"]) for row in rows} == {(True, 1), (False, 0)}
    assert "broken" not in {row["task_id"] for row in rows}


def test_recovery_prompts_with_the_error_and_teaches_the_way_out(export):
    (row,) = export("recovery")
    assert "absent.txt" in row["prompt"][-1]["content"]
    assert [call["name"] for call in calls_in(row["completion"])] == [
        "bash",
        "write_file",
        "submit",
    ]


def test_steps_take_their_values_from_forks(export, planted):
    rows = {row["trajectory_id"]: row for row in export("steps")}
    parent, recovery = rows[planted.one("parent")], rows[planted.one("rare recovery")]
    assert (parent["values"], parent["continuations"]) == ([0.75, None, None], [4, 0, 0])
    assert parent["labels"] == [True, False, False]
    assert recovery["labels"] == [False, True, True, True]
    assert len(rows[planted.ids["forks"][0]]["completions"]) == 2


@pytest.fixture
async def played_by_a_model(tmp_path):
    """Its first call is malformed. The model is a stand-in; each reply has its own token ids."""
    replies = [
        tool_call("bash", "{not json"),
        tool_call("write_file", {"path": "solution.py", "content": RIGHT}) | {"content": "So:"},
        tool_call("submit", {}),
    ]

    def answer(request):
        turn = len(request["messages"]) // 2
        logprobs = {"content": [{"logprob": -0.3}] * 2}
        top = {"prompt_token_ids": [1, turn]}
        return completion(replies[turn], top=top, token_ids=[turn, 151_645], logprobs=logprobs)

    data, endpoint = tmp_path / "modelled", StandInModel(answer)
    with served(data, "coding", "--tasks", write_tasks(tmp_path / "tasks.json")) as server:
        groups = rollouts("coding", ChatModel(endpoint.url, "student"), server.url, count=1)
        assert [group[0].reward async for group in groups] == [1]
    endpoint.shutdown()
    return data


def test_distill_has_the_students_own_states_and_ids(played_by_a_model, tmp_path):
    with Lake(played_by_a_model) as lake:
        lake.compact()
        lake.export("distill", tmp_path / "out")
        (costs,) = lake.report("costs")
    assert (costs["model"], costs["prompt_tokens"], costs["completion_tokens"]) == (
        "student",
        30,
        9,
    )
    rows = pyarrow.parquet.read_table(tmp_path / "out/train.parquet").to_pylist()
    assert [(r["prompt_token_ids"], r["completion_token_ids"], r["logprobs"]) for r in rows] == [
        ([1, turn], [turn, 151_645], [-0.3, -0.3]) for turn in range(3)
    ]
    assert [len(row["prompt"]) for row in rows] == [1, 3, 5]
    said = [json.loads(row["completion"][0]) for row in rows]
    assert (calls_in(said)[0]["arguments"], said[1]["content"]) == ("{not json", "So:")


@pytest.mark.slow
def test_harbors_own_models_accept_the_atif_files(lake, planted, played_by_a_model, tmp_path):
    lake.export("atif", tmp_path / "atif/planted", include_test=True)
    with Lake(played_by_a_model) as other:
        other.export("atif", tmp_path / "atif/modelled")
    accepted = with_harbor(tmp_path / "harbor", READ_WITH_HARBOR, tmp_path / "atif")
    assert int(accepted) == len(planted.every_id) + 1
    (modelled,) = (json.loads(path.read_text()) for path in tmp_path.glob("atif/modelled/*/*.json"))
    assert modelled["steps"][2]["metrics"]["completion_token_ids"] == [1, 151_645]
    assert modelled["steps"][2]["tool_calls"][0]["arguments"]["content"] == RIGHT


def test_what_would_spoil_a_data_set_stays_out_of_it(tmp_path):
    data, tasks = tmp_path / "data", write_tasks(tmp_path / "tasks.json")
    with served(data, "coding", "--tasks", tasks) as server, Env(server.url) as env:
        for task, labels in {"easy": {"phase": "eval"}, "forked": {}}.items():
            start = env.reset(task_id=task, labels=labels)
            env.call("write_file", path="solution.py", content=RIGHT)
            snapshot = env.snapshot()
            go_on(env, start)
            go_on(env, env.reset(snapshot=snapshot))
        huge = play(env, "hard", ("bash", {"command": "true", "timeout_s": 10**20}), write(RIGHT))
        play(env, "copied", write(RIGHT), system_prompt="One.")
        deep = tool_call("write_file", '{"a":' * 600 + "1" + "}" * 600)
        env.annotate(messages=[{"role": "user", "content": "Go."}, deep, tool_call("submit", {})])
        play(env, "copied", write(WRONG), system_prompt="Another.")
    with Lake(data) as lake:
        lake.export("sft", tmp_path / "out")
        assert huge in lake.warnings[0]
        with pytest.raises(LakeError, match="`dpo` needs two episodes"):
            lake.export("dpo", tmp_path / "pairs", Filter(task="copied"))
    rows = pyarrow.parquet.read_table(tmp_path / "out/train.parquet")
    assert rows["task_id"].to_pylist() == ["forked", "copied"]


def test_the_manifests_query_gives_the_same_episodes(lake, tmp_path):
    manifest = lake.export("sft", tmp_path / "out", Filter(where="run = 'second' -- so"))
    assert manifest == json.loads((tmp_path / "out/manifest.json").read_text())
    assert (list(manifest["filter"]), manifest["environments"]) == (["where"], {"coding": ["1"]})
    rows = pyarrow.parquet.read_table(tmp_path / "out/train.parquet").to_pylist()
    assert ids_of(lake.sql(manifest["queries"][-1])) == ids_of(rows)
    assert manifest["rows"] == len(rows) == 4


def test_an_export_of_nothing_says_why_and_replaces_nothing(lake, planted, tmp_path):
    lake.export("sft", out := tmp_path / "out")
    before = {path: path.read_bytes() for path in out.iterdir()}
    result = run_envserver(planted.data, "lake", "export", "sft", out, "--task=held-out")
    assert result.returncode == 2
    assert "1 match the filter. 1 of those are held back" in " ".join(result.stderr.split())
    with pytest.raises(LakeError, match="0 match the filter"):
        lake.export("atif", out, Filter(model="absent"))
    with pytest.raises(LakeError, match="`dpo` needs two episodes"):
        lake.export("dpo", out, Filter(task="easy"))
    with pytest.raises(LakeError, match="applies only to dpo"):
        lake.export("sft", out, pairs="hard")
    with pytest.raises(LakeError, match="is no earlier export"):
        lake.export("sft", planted.data)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.slow
def test_an_export_is_pushed_as_a_private_data_set_with_a_card(planted, tmp_path):
    """The Hub is a stand-in."""
    with stand_in_hub(tmp_path, build=None) as hub:

        def push(kind, *options):
            arguments = ["lake", "export", kind, tmp_path / "out", "--push=mine", *options]
            return run_envserver(planted.data, *arguments, **hub.variables())

        assert f"{hub.url}/datasets/me/mine" in push("atif", "--task=hard").stdout
        stored = hub.repositories["me/mine"]
        assert (stored.private, len(stored.files)) == (True, 3 + 5)
        (tmp_path / "out/.env").write_text("a secret")
        assert push("sft", "--public").returncode == 0
        assert set(stored.files) == {
            ".gitattributes",
            "README.md",
            "manifest.json",
            "train.parquet",
        }
        assert b"path: train.parquet" in stored.files["README.md"]
        assert "me/mine is public" in push("kto").stderr


@pytest.mark.slow
def test_datasets_reads_numbers_back_as_they_were():
    import datasets

    dice = random.Random(0)
    numbers = [
        round(dice.uniform(-1, 1) * 10 ** dice.randrange(7), dice.randrange(8)) for _ in range(2000)
    ]
    numbers += [0.3, 1e-7, 2.5e22, 0.0, 12]
    value = {"numbers": numbers, "text": '0.3 \\" 0.3'}
    assert json.loads(exact_json(value)) == value
    assert datasets.Json().decode_example(exact_json(value)) == value


@pytest.mark.slow
def test_datasets_does_not_take_a_new_export_for_the_one_in_its_cache(lake, tmp_path):
    import datasets

    for task in ("easy", "hard"):
        lake.export("sft", out := tmp_path / "out", Filter(task=task))
        rows = datasets.load_dataset(str(out), split="train", cache_dir=tmp_path / "cache")
        assert set(rows["task_id"]) == {task}
