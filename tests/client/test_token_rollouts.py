"""The rollout that the adapters for verl and slime share, with a script in place of the engine."""

import asyncio
import json
import re
import subprocess
import sys
from dataclasses import replace

import httpx
import pytest

from envserver.journal import Journal
from envserver_client import EpisodeLostError, RequestError, slime, verl
from envserver_client.training import failures
from envserver_client.training.chat import Chat
from envserver_client.training.rollout import Policy, roll_out
from envserver_client.training.settings import Settings
from envserver_client.training.transcript import Sampled
from tests.command_line import served
from tests.talk import as_folder
from tests.waiting import eventually

END, OTHER_END, PAIR = 0, 1, 2


class Tokenizer:
    """A token for each character, and one for `ab` that it never chooses itself."""

    def encode(self, text, add_special_tokens):
        return list(map(ord, text))

    def decode(self, ids, skip_special_tokens=False):
        kept = [token for token in ids if token > OTHER_END or not skip_special_tokens]
        return "".join("ab" if token == PAIR else chr(token) for token in kept)

    def apply_chat_template(self, messages, tools, opening="", **_):
        names = "".join(f"[{tool['function']['name']}]" for tool in tools or ())
        turns = (
            f"{message['role']}: {message['content']}"
            + "".join(
                call(each["function"]["name"], **each["function"]["arguments"])
                for each in message.get("tool_calls", ())
            )
            for message in messages
        )
        return names + "".join(f"{turn}\0\n" for turn in turns) + f"assistant: {opening}"


def call(tool, **arguments):
    return f"<{tool} {json.dumps(arguments)}>"


async def parse(text, tools):
    if "crash" in text:
        raise IndexError
    return re.sub(r"<\w+ {.*?>", "", text), re.findall(r"<(\w+) ({.*?)>", text)


CHAT = Chat(Tokenizer(), parse, "--parser")
NOTE = call("note", text="one")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    with served(folder, *(as_folder(folder, n) for n in ("counter", "desk", "quiz"))) as server:
        server.journal = Journal(folder)
        yield server


@pytest.fixture
def play(server):
    async def play(*script, task="counter/all", chat=CHAT, limits=(1000,), row=(), **settings):
        replies = iter(script)

        async def sample(ids, room):
            reply = next(replies)
            if callable(reply):
                reply = await reply()
            ids = (reply if isinstance(reply, list) else [*map(ord, reply), END])[:room]
            return Sampled(ids, [-token / 8 for token in ids])

        environment, task_id = task.split("/")
        row = {"prompt": [], "environment": environment, "task_id": task_id, **dict(row)}
        policy = Policy(chat, sample, *limits)
        return await roll_out(row, policy, Settings(server.url, **settings), {"step": 4})

    return play


def text(ids):
    return CHAT.tokenizer.decode(ids)


async def test_what_was_sampled_is_kept_and_the_rest_is_masked(play, server):
    first, last = [PAIR, *map(ord, NOTE), END], [PAIR, END]
    transcript, ending = await play(first, last)
    between = list(map(ord, "\ntool: one\0\nassistant: "))
    assert (
        text(transcript.prompt_ids) == "[note][forget][submit]user: Note one thing.\0\nassistant: "
    )
    assert transcript.response_ids == first + between + last
    assert transcript.mask == [1] * len(first) + [0] * len(between) + [1, 1]
    assert transcript.logprobs == [-t / 8 for t in first] + [0] * len(between) + [-0.25, 0]
    assert (ending.reward, ending.explanation, transcript.is_truncated) == (1, "'ab'", False)

    episode = server.journal.read(ending.trajectory_id)
    assert episode.labels.items() >= {"step": 4, "rank": 0, "group": "4/all/0"}.items()
    assert episode.token_ids == transcript.ids
    assert [each.completion_token_ids for each in episode.model_calls] == [first, last]
    assert [each.message_index for each in episode.model_calls] == [1, 3]


async def test_a_reply_that_ends_in_another_way_gets_the_templates_end_too(play):
    transcript, _ = await play([*map(ord, NOTE), OTHER_END], "Done.")
    assert text(transcript.turns[1].before) == "\0\ntool: one\0\nassistant: "


@pytest.mark.parametrize(
    ("task", "settings", "shown"),
    [
        ("counter/noting", {}, "[note][submit]"),
        ("desk/lost", {}, "[hand_over]"),
        ("quiz/sum", {}, ""),
        ("quiz/sum", {"grade_last_message": False}, "[submit]"),
    ],
)
async def test_a_task_is_shown_only_the_tools_that_it_needs(play, task, settings, shown):
    transcript, _ = await play("A7", task=task, **settings)
    assert text(transcript.prompt_ids).partition("user: ")[0] == shown


async def test_the_last_plain_message_is_the_answer_unless_that_is_turned_off(play):
    assert (await play("4", task="quiz/sum"))[1].reward == 1
    assert (await play("4", task="quiz/sum", grade_last_message=False))[1].reward == 0


async def test_reasoning_holds_neither_an_answer_nor_a_call(play):
    chat = replace(CHAT, template_arguments={"opening": "<think>"})
    assert (await play("4", task="quiz/sum", chat=chat))[1].reward == 0
    assert (await play("5?</think>4", task="quiz/sum", chat=chat))[1].reward == 1
    assert (await play(f"{NOTE}</think>{NOTE}", "</think>Done.", chat=chat))[1].reward == 1
    assert (await play(f"<think>{NOTE}"))[1].reward == 0


async def test_a_conversation_goes_on_until_the_other_side_ends_it(play):
    transcript, ending = await play("mumble", "Which order?", "A7", task="desk/lost")
    heard = [text(turn.before).split("\0")[0] for turn in transcript.turns[1:]]
    assert heard == ["\nuser: Error: Pardon?", "\nuser: It is A7. (2)"]
    assert ending.reward == 1


@pytest.mark.parametrize(
    "mistake", ["<note {not JSON>", call("note", txt=""), call("nothing"), call("x" * 500)]
)
async def test_a_malformed_call_is_shown_as_an_error(play, mistake):
    transcript, ending = await play(mistake, NOTE, "Done.", limits=[5000])
    assert text(transcript.turns[1].before).startswith("\ntool: Error: ")
    assert ending.reward == 1


async def test_a_reply_that_crashes_the_parser_is_graded(play):
    assert (await play(NOTE, "crash"))[1].reward == 1


@pytest.mark.parametrize(
    ("limit", "turns"),
    [
        ({"max_turns": 1}, 1),
        ({"limits": [len(NOTE)]}, 1),
        ({"limits": [len(NOTE) + 10]}, 1),
        ({"limits": [len(NOTE) + 30]}, 2),
        ({"limits": [None, None, 56 + len(NOTE) + 30 + 8]}, 2),  # engines keep a margin
    ],
)
async def test_at_a_limit_it_is_graded_as_it_stands(play, limit, turns):
    transcript, ending = await play(NOTE, call("forget"), **limit)
    assert (ending.reward, transcript.is_truncated, len(transcript.turns)) == (1, True, turns)
    assert transcript.mask[-1] == 1
    assert len(transcript.mask) <= len(NOTE) + 30


async def test_a_long_result_is_cut_only_on_request(play):
    script = call("note", text="x" * 3000), "Done."
    whole, _ = await play(*script, limits=[9000])
    cut, _ = await play(*script, limits=[9000], max_observation_bytes=200)
    assert len(cut.messages[2]["content"]) <= 200 < len(whole.messages[2]["content"]) == 3000


async def test_a_failure_has_no_reward_and_many_stop_training(play, monkeypatch):
    assert (await play(NOTE, "outage"))[1].reward is None
    monkeypatch.setattr(failures, "FEWEST_FAILURES_TO_STOP", 1)
    monkeypatch.setattr(failures, "HIGHEST_FAILURE_SHARE", 0)
    with pytest.raises(EpisodeLostError, match="Training stops"):
        await play("outage")


async def test_the_episode_is_closed_if_the_engine_fails_or_the_rollout_is_cancelled(play, server):
    def episodes():
        return httpx.get(f"{server.url}/counter/stats").json()["episodes"]

    sampling = asyncio.Event()

    async def fail():
        raise ConnectionError

    async def hang():
        sampling.set()
        await asyncio.Event().wait()

    with pytest.raises(ConnectionError):
        await play(NOTE, fail)
    await eventually(lambda: not episodes())
    playing = asyncio.create_task(play(NOTE, hang))
    await sampling.wait()
    assert episodes()
    playing.cancel()
    with pytest.raises(asyncio.CancelledError):
        await playing
    await eventually(lambda: not episodes())


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"limits": [100, 10]}, "takes 56 tokens with its tools, and there is room for 10"),
        ({"row": {"task_id": None}}, "names no task"),
        ({"row": {"task_digest": "another"}}, "another task with the id"),
    ],
)
async def test_the_users_mistakes_are_raised(play, mistake, words):
    with pytest.raises(RequestError, match=words):
        await play(**mistake)


async def test_a_template_or_a_parser_that_would_lose_every_call_is_refused():
    class WithoutTools(Tokenizer):
        def apply_chat_template(self, messages, tools, **_):
            return super().apply_chat_template(messages, None)

    async def find_nothing(text, tools):
        return text, []

    with pytest.raises(RequestError, match="does not render tools"):
        await replace(CHAT, tokenizer=WithoutTools()).check()
    with pytest.raises(RequestError, match="Set --parser"):
        await replace(CHAT, parser=find_nothing).check()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (None, "Give the server's address in the file of --config"),
        ({"url": "u", "max_turn": 1}, "no setting 'max_turn'"),
        ({"url": "u", "max_turns": "5"}, "cannot be a str"),
        ({"url": "u", "max_turns": 0}, "at least 1"),
    ],
)
def test_wrong_settings_are_named(given, words):
    with pytest.raises(RequestError, match=words):
        Settings.of(given, "--config")


def test_both_writers_give_the_same_rows(server, tmp_path):
    from pyarrow.parquet import read_table

    mix, options = {"counter": 3, "quiz": 1}, {"size": 8, "system_prompt": "Be brief."}
    verl.write_dataset(tmp_path / "rows.parquet", mix, server.url, **options)
    slime.write_dataset(tmp_path / "rows.jsonl", mix, server.url, **options)
    lines = list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines()))
    table = read_table(tmp_path / "rows.parquet").to_pydict()
    assert table["prompt"] == [line["prompt"] for line in lines]
    assert table["extra_info"] == [{"index": n, **line["metadata"]} for n, line in enumerate(lines)]
    assert sorted(table["data_source"]) == ["counter"] * 6 + ["quiz"] * 2
    assert table["prompt"][0][0] == {"role": "system", "content": "Be brief."}


def test_importing_the_adapters_imports_no_trainer_and_no_server():
    program = "import sys, envserver_client.verl, envserver_client.slime; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"envserver", "torch", "transformers", "trl", "pyarrow"} & set(modules)
