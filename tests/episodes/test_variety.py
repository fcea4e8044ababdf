"""Tools under other names, words and sets."""

import json

import jsonschema
import pytest

from envserver.environment.loading import installed_environments, load_environment
from envserver.lake import Filter, Lake
from envserver.rollout.replaying import replay
from envserver.tasks.choice import TaskChoice
from envserver_protocol.requests import CallTool, Reset
from tests.command_line import run_envserver
from tests.sums import SUMS

CODING = load_environment("coding")


def variety_with(wanted, loaded=CODING):
    seed = next(n for n in range(1000) if wanted({each.tool: each for each in loaded.shown_in(n)}))
    return seed, {each.tool: each for each in loaded.shown_in(seed)}


async def call(episode, shown, **arguments):
    renamed = {shown.arguments.get(name, name): value for name, value in arguments.items()}
    action = CallTool(tool_name=shown.description.name, arguments=renamed)
    return (await episode.step(action)).observation


@pytest.mark.parametrize("name", installed_environments())
def test_varieties_differ_repeat_and_stay_valid(name):
    loaded = load_environment(name)
    varieties = [loaded.descriptions_in(seed) for seed in range(50)]
    assert varieties == [loaded.descriptions_in(seed) for seed in range(50)]
    assert len(set(map(repr, varieties))) == (1 if list(loaded.tools) == ["submit"] else 50)
    for tools in varieties[:10]:
        assert len({tool.name for tool in tools if tool.name.isidentifier()}) == len(tools)
        for tool in tools:
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
            assert set(tool.input_schema.get("required", ())) <= set(
                tool.input_schema["properties"]
            )


@pytest.mark.parametrize(
    ("arguments", "least_tool_sets"),
    [
        (["coding", "-n50"], 4),
        pytest.param(["coding", "--tasks=builtin:terminal", "-n8"], 3, marks=pytest.mark.slow),
        pytest.param(["research", "-n10"], 1, marks=pytest.mark.slow),
    ],
)
def test_reference_solutions_earn_in_full_under_random_schemas(
    tmp_path, arguments, least_tool_sets
):
    summary = json.loads(
        run_envserver(tmp_path, "run", *arguments, "--vary-tools", "--json").stdout
    )
    assert (summary["mean_reward"], summary["unscored"]) == (1, 0)
    with Lake(tmp_path) as lake:
        rows = lake.episodes()
    assert len({row["variety"] for row in rows}) == int(arguments[-1][2:])
    assert len({frozenset(row["tools_offered"]) for row in rows}) >= least_tool_sets


async def test_the_journal_keeps_both_calls_and_a_fork_keeps_the_names(start_manager, tmp_path):
    seed, shown = variety_with(lambda tools: tools["bash"].arguments["command"] != "command", SUMS)
    bash, manager = shown["bash"], await start_manager(SUMS)
    episode = await manager.open_episode(SUMS, Reset(task_id="sum-3", variety=seed))
    await call(episode, bash, command="echo 6 > total")
    fork = await manager.open_episode(SUMS, Reset(snapshot=await episode.snapshot(60)))
    assert (await call(fork, bash, command="cat total")).result.text == "6\n"
    await episode.finish()

    trajectory = manager.journal.read(episode.start.trajectory_id)
    intent, seen = trajectory.steps[0].intent, {bash.arguments["command"]: "echo 6 > total"}
    assert (intent.tool_name, intent.arguments) == ("bash", {"command": "echo 6 > total"})
    assert (intent.seen.tool_name, intent.seen.arguments) == (bash.description.name, seen)
    assert (await replay(manager, SUMS, trajectory)).same
    with Lake(tmp_path / "data") as lake:
        lake.export("sft", tmp_path / "rows.jsonl", Filter(tool="bash"))
    row = json.loads((tmp_path / "rows.jsonl").read_text())
    assert row["messages"][1]["tool_calls"][0]["function"]["arguments"] == seen
    assert bash.description.as_function() in json.loads(row["tools"])


async def test_errors_speak_in_the_names_that_were_shown(start_manager):
    def is_renamed(tools):
        edit = tools.get("edit_file")
        return edit and edit.description.name != "edit_file" and edit.arguments["old"] != "old"

    seed, shown = variety_with(is_renamed)
    edit, manager = shown["edit_file"], await start_manager(CODING)
    episode = await manager.open_episode(CODING, Reset(variety=seed))
    absent = await call(episode, edit, path="solution.py", old="absent", new="")
    assert absent.error.message.startswith(f"`{edit.arguments['old']}` does not occur")
    empty = await call(episode, edit, path="solution.py", old="", new="")
    assert (empty.error.error_type, edit.arguments["old"] in empty.error.message) == (
        "invalid_args",
        True,
    )
    unknown = (await episode.step(CallTool(tool_name="edit_file"))).observation.error
    assert (unknown.error_type, edit.description.name in unknown.message) == (
        "tool_not_found",
        True,
    )


async def test_an_error_that_names_another_tool_has_its_shown_name(start_manager):
    research = load_environment("research")
    seed, shown = variety_with(lambda tools: tools["search"].description.name != "search", research)
    episode = await (await start_manager(research)).open_episode(research, Reset(variety=seed))
    absent = await call(episode, shown["open"], page=99_999_999)
    assert f"`{shown['search'].description.name}`" in absent.error.message


async def test_a_task_is_solved_with_patches(start_manager, tmp_path):
    row = {"prompt": "Use `bash`.", "tests": "assert f() == 1", "starter": "def f():\n    pass\n"}
    (tmp_path / "tasks.json").write_text(json.dumps([row]))
    loaded = load_environment("coding", TaskChoice(str(tmp_path / "tasks.json")))
    seed, shown = variety_with(
        lambda t: "apply_patch" in t and t["bash"].description.name != "bash"
    )
    episode = await (await start_manager(loaded)).open_episode(loaded, Reset(variety=seed))
    note = f"The tool `bash` is called `{shown['bash'].description.name}` here."
    assert (await episode.opening()).observation.prompt.endswith(note)
    # Its counts of lines are wrong, as a model's often are.
    patch = (
        "--- a/solution.py\n+++ b/solution.py\n@@ -1,9 +1,9 @@\n def f():\n-    pass\n+    return 1"
    )
    assert (await call(episode, shown["apply_patch"], patch=patch)).error is None
    again = await call(episode, shown["apply_patch"], patch=patch)
    assert "does not apply" in again.error.message
    assert (await episode.finish()).reward == 1
