"""Any command as a harness, in a real sandbox, with the ways in which it can go wrong."""

import asyncio
import json
import socket

import pytest

from envserver.episodes.rewards import RewardSettings
from envserver.lake import Lake
from envserver.llm.errors import EndpointError, PassingError
from envserver.rollout.harness.definition import HarnessError, load_harnesses
from envserver.sandbox import SandboxError
from tests.command_line import run_envserver
from tests.harness.engine import DONE, SOLVE, as_sampled, shell
from tests.harness.small_agent import agent

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("then", "limits", "status", "calls"),
    [
        ("os.abort()", {}, "submitted", 1),
        ("while True: turn()", {"steps": 3}, "truncated", 3),
    ],
)
async def test_a_crash_or_a_loop_is_graded_as_it_stands(
    play, start_engine, then, limits, status, calls
):
    engine = start_engine(shell(SOLVE), "response_token_ids")
    played = await play(engine, agent(f"turn()\n{then}"), **limits)
    assert (played.end.status, played.end.score.reward) == (status, 1)
    assert (len(played.model_calls), as_sampled(played.model_calls)) == (calls, engine.sampled)
    assert played.labels["trainable"]


@pytest.mark.parametrize("backend", ["process", "chroot"])
async def test_it_plays_with_no_network_namespace_and_finds_its_files(
    play, start_engine, provide, images, backend
):
    fields = {"files": {"a": "/tmp/harness/b", "b": ""}, "variables": {"A": "/tmp/harness/a"}}
    command = f'test -f "$(cat "$A")" -a -f /tmp/harness/b && {agent()}'
    command = f'test /var/tmp/harness = /var/tmp/"harness" && {command}'  # another path stays
    with provide(backend):
        engine = start_engine(shell(SOLVE))
        played = await play(engine, command, fields, backend=backend, images=images)
    assert (played.end.score.reward, len(played.model_calls)) == (1, 2)


async def test_with_no_token_ids_it_is_graded_and_marked(play, start_engine):
    played = await play(start_engine(shell(SOLVE), None), agent())
    assert (played.end.score.reward, played.labels["trainable"]) == (1, False)
    assert [(c.completion_token_ids, c.loss_mask) for c in played.model_calls] == [(None, None)] * 2
    assert played.messages[-1] == DONE


async def test_a_side_call_is_kept_and_masked(play, start_engine, tmp_path):
    engine = start_engine(lambda request: shell(SOLVE)(request) if "tools" in request else DONE)
    title = "post('/v1/responses', {'input': 'A title?', 'model': 'x'})"
    played = await play(engine, agent(f"turn(); {title}; turn()"))
    assert [call.message_index for call in played.model_calls] == [1, None, 3]
    assert [set(call.loss_mask) for call in played.model_calls] == [{1}, {0}, {1}]
    with Lake(tmp_path / "data") as lake:
        lake.export("distill", tmp_path / "rows.jsonl")
        lake.export("atif", tmp_path / "atif")
        assert lake.episodes()[0]["tools_used"] == ["(harness)", "bash", "submit"]
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").open()]
    assert {tuple(r["prompt_token_ids"]): r["completion_token_ids"] for r in rows} == {
        prompt: ids for prompt, (ids, _) in engine.sampled.items()
    }
    assert rows[-1]["prompt"][-1]["content"] == "A title?"


async def test_the_only_way_out_is_to_the_model(play, start_engine):
    engine = start_engine(lambda request: DONE)
    with socket.create_server(("127.0.0.1", 0)) as canary:
        canary.setblocking(False)
        address = f"http://127.0.0.1:{canary.getsockname()[1]}"
        image = {"type": "image_url", "image_url": {"url": address}}
        tries = [
            ("/sessions", {"llm_url": address}),
            ("/v1/chat/completions/../../../sessions", {"llm_url": address}),
            ("/v1/chat/completions", {"messages": [{"role": "user", "content": [image]}]}),
            ("/v1/chat/completions", {"messages": [], "tools": [{"type": "web_search"}]}),
            ("/v1/messages", {"messages": 7}),
        ]
        code = f"print([post(*each) for each in {tries}])\n"
        code += "post('/v1/chat/completions', {'messages': messages, 'chat_template': 'x'})\n"
        code += f"urllib.request.urlopen({address!r})"
        played = await play(engine, agent(code))
        with pytest.raises(BlockingIOError):
            canary.accept()
    text = played.steps[0].result.observation.result.text
    assert "[404, 404, 400, 400, 400]" in text
    assert "Connection refused" in text
    assert ["chat_template" in request for request in engine.requests] == [False]


async def test_a_request_that_breaks_the_endpoint_is_no_way_out_of_a_reward(
    play, start_engine, monkeypatch
):
    monkeypatch.setattr("envserver.llm.transport.FIRST_PAUSE_S", 0)
    call = "print(post('/v1/chat/completions', {'messages': messages, 'seed': 13}))"
    fragile = start_engine(lambda request: (500, {}) if "seed" in request else DONE)
    played = await play(fragile, agent(f"turn()\n{call}"))
    assert "400" in played.steps[0].result.observation.result.text
    assert (played.end.score.reward, len(played.model_calls)) == (0, 1)

    replies = iter([DONE])
    dying = start_engine(lambda request: next(replies, (500, {})))
    with pytest.raises(PassingError, match="HTTP 500"):
        await play(dying, agent(f"turn()\n{call}"))


async def test_a_fault_that_is_not_the_models_gives_no_reward(play, start_engine, start_manager):
    from envserver.rollout.harness.playing import install

    with pytest.raises(EndpointError, match="refused the API key"):
        await play(start_engine(lambda request: (401, {})), agent())
    with pytest.raises(HarnessError, match="needs a compiler in its sandbox"):
        await play(start_engine(shell()), agent(), {"needs": "echo a compiler"})
    manager = await start_manager(backend="process")
    manager.backend.capabilities -= {"network"}
    with pytest.raises(SandboxError, match="process backend does not offer network"):
        await install(manager, [])


@pytest.mark.parametrize(
    ("command", "files", "message"),
    [
        ("my-agnet --go", {}, r"exit code 127(?s:.*)my-agnet.*not found"),
        ("true", {"a": "", "a/b": ""}, "/tmp/harness/a/b"),
    ],
)
async def test_a_harness_that_never_starts_is_not_a_model_that_fails(
    play, start_engine, command, files, message
):
    with pytest.raises(HarnessError, match=f"before any model call.*{message}"):
        await play(start_engine(shell()), command, {"files": files})


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"weights": {"recovery": 0.1, "run_time": 0.1}}, "recovery"),
        ({"constraints": {"steps_used": {"max": 3}}}, "steps_used"),
        ({"judge": {"url": "http://127.0.0.1:1", "model": "m", "rubric": "r"}}, "judge"),
    ],
)
async def test_rewards_that_count_steps_are_refused(start_manager, settings, name):
    from envserver.rollout.harness.playing import install

    manager = await start_manager(backend="process", rewards=RewardSettings(**settings))
    with pytest.raises(HarnessError, match=f"Take {name} out"):
        await install(manager, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2\ncommand = 'a'", "format"),
        ("format = 1", "command"),
        ("format = 1\ncommand = 'a'\npip = ['--index-url=x']", "pip.0: expected a package"),
        ("format = 1\ncommand = ' '", "expected a command"),
        ("format = 1\ncommand = 'a'\nvariables = {1x = ''}", "expected a variable's name"),
        ("format = 1\ncommand = 'a'\nfiles = {'.config/x' = '', 'a/../../x' = ''}", ": files.a/"),
        ("format = ", "is not TOML"),
    ],
)
def test_a_bad_harness_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(HarnessError, match=rf"mine\.toml.*{message}"):
        load_harnesses([str(tmp_path / "mine.toml")])


def test_an_unknown_harness_gets_the_choices(tmp_path):
    options = ["--harness=minii", "--policy=http://127.0.0.1:1", "--model=m"]
    result = run_envserver(tmp_path, "run", "coding", *options)
    assert (result.returncode, "mini-swe-agent, opencode, pi" in result.stderr) == (2, True)


ANSWER = {"role": "assistant", "content": "<think>Easy.</think>```python\ndef f(): return 1\n```"}


async def test_the_last_message_of_the_conversation_is_the_answer(play, start_engine):
    engine = start_engine(lambda request: ANSWER if "tools" in request else DONE)
    title = "post('/v1/responses', {'input': 'A title?', 'model': 'x'})"
    played = await play(engine, agent(f"turn(); {title}"))
    assert (played.end.answer, played.end.score.reward) == (ANSWER["content"], 1)


@pytest.mark.parametrize("refusal", [(400, "credit balance is too low"), (200, {"choices": []})])
async def test_a_refusal_on_turn_two_is_graded_only_if_the_conversation_caused_it(
    play, start_engine, refusal
):
    def refusing(word):
        script = shell("echo poison")
        return start_engine(lambda request: refusal if word in str(request) else script(request))

    with pytest.raises(EndpointError):
        await play(refusing("tool_call_id"), agent())
    assert (await play(refusing("poison"), agent())).end.score.reward == 0


async def test_a_harness_that_gives_up_on_an_outage_is_not_graded(play, start_engine):
    replies = iter([shell("true")({"messages": []}), (503, {}, {"Retry-After": "60"})])
    engine = start_engine(lambda request: next(replies, (503, {})))
    code = "import threading; turn(); threading.Thread(target=turn, daemon=True).start()\n"
    code += "os.system('until test -e give-up; do sleep 0.01; done')"

    async def give_up_once_it_is_refused(episode):
        while len(engine.requests) < 2:
            await asyncio.sleep(0.01)
        await episode.runner.live.environment.sandbox.write_file("give-up", "")

    with pytest.raises(PassingError, match="HTTP 503"):
        await play(engine, agent(code), meanwhile=give_up_once_it_is_refused)


def test_last_messages_can_be_left_ungraded(tmp_path, tasks, start_engine):
    options = ["--tasks", tasks, "--harness=command", "--command", agent(), "--model=m", "--policy"]
    options += [start_engine(lambda request: ANSWER).url, "--no-grade-last-message"]
    assert "mean reward 0.000" in run_envserver(tmp_path, "run", "coding", *options).stdout
