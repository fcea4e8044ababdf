"""Codex CLI and OpenCode, unmodified, with their own tools. Fetching them needs npm."""

import itertools
import shlex

import pytest

from envserver.rollout.harness.definition import load_harnesses
from tests.harness.engine import DONE, as_sampled, numbered
from tests.programs import need_program

pytestmark = pytest.mark.slow

# A proxy on the sandbox's own loopback passes no request on, and notes each among the task's files.
NOTE_REQUESTS = """
import os, socket
server = socket.create_server(("127.0.0.1", 7434))
if os.fork() == 0:
    os.closerange(0, 3)
    while True:
        with server.accept()[0] as caller, open("asked.txt", "ab") as asked:
            asked.write(caller.recv(200))
"""
PROXY = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "https_proxy"], "http://127.0.0.1:7434")
COMMIT = "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a; touch /tmp/a"
LOOK = 'echo "left: [$(ls -A ~; find .git -type f -newer /tmp/a; env | grep XDG_)] ${TMPDIR:-/tmp}"'
PATCH = "*** Begin Patch\n*** Add File: solution.py\n+def f(): return 1\n*** End Patch"
CALLS = {
    "codex": [
        ("exec_command", {"cmd": command, "yield_time_ms": 30_000})
        for command in (f"echo '{PATCH}' | apply_patch", "rg -n 'def f'", LOOK)
    ],
    "opencode": [
        ("write", {"filePath": "solution.py", "content": "def f(): return 1\n"}),
        ("grep", {"pattern": "def f"}),
        ("bash", {"command": LOOK}),
    ],
}


@pytest.mark.parametrize("name", CALLS)
async def test_it_edits_and_searches_and_leaves_nothing_of_its_own(
    play, start_engine, images, name
):
    calls = [("misspelt", "{"), *CALLS[name]]

    def script(request):
        turn = sum(message["role"] == "tool" for message in request["messages"])
        if turn == len(calls):
            return DONE
        return numbered(turn, *calls[turn]) | {"content": "Next.", "reasoning_content": "Hm."}

    need_program("npm", "npm")
    engine, (harness,) = start_engine(script), load_harnesses([name])
    command = f"{COMMIT}\npython3 -c {shlex.quote(NOTE_REQUESTS)}\n{harness.command}"
    variables = harness.variables | PROXY | {"NO_PROXY": "127.0.0.1"}
    fields = dict(harness) | {"command": command, "variables": variables}
    played = await play(engine, command, fields, images=images)

    assert (played.end.score.reward, played.end.answer) == (1, "Done.")
    assert [(file.path, file.diff) for file in played.steps[0].result.files] == [
        ("solution.py", "@@ -0,0 +1,1 @@\n+def f(): return 1")
    ]
    _, _, found, seen = (each["content"] for each in played.messages if each["role"] == "tool")
    assert "def f(): return 1" in found
    assert "left: [] /tmp\n" in seen

    recorded = played.model_calls
    assert (len(recorded), as_sampled(recorded)) == (5, engine.sampled)
    assert all(call.loss_mask == [1] * len(call.logprobs) for call in recorded)
    turns = [place for place, each in enumerate(played.messages) if each["role"] == "assistant"]
    assert [call.message_index for call in recorded] == turns
    for earlier, later in itertools.pairwise(engine.requests):
        assert later["messages"][:-2] == earlier["messages"]
        assert later.get("max_tokens") is None


@pytest.mark.exhaustive
async def test_opencodes_answer_is_not_its_subagents(play, start_engine, images):
    part = {"description": "Look", "prompt": "Look around.", "subagent_type": "general"}
    looks = [numbered(number, "glob", {"pattern": f"{number}*"}) for number in (1, 2)]
    replies = iter([numbered(0, "task", part), *looks, DONE | {"content": "A report."}, DONE])
    need_program("npm", "npm")
    engine, (harness,) = start_engine(lambda request: next(replies)), load_harnesses(["opencode"])
    played = await play(engine, harness.command, dict(harness), images=images)
    assert (played.end.answer, as_sampled(played.model_calls)) == ("Done.", engine.sampled)


@pytest.mark.exhaustive
async def test_opencode_has_tidied_a_repository_by_its_first_call(play, start_engine, images):
    need_program("npm", "npm")
    (harness,) = load_harnesses(["opencode"])
    look = numbered(0, "read", {"filePath": ".git"})  # no command runs, which might tidy up
    engine = start_engine(lambda request: DONE if "call_0" in str(request) else look)
    command = f"{COMMIT}\n{harness.command}"
    played = await play(engine, command, dict(harness) | {"command": command}, images=images)
    (listing,) = (each["content"] for each in played.messages if each["role"] == "tool")
    assert ("HEAD" in listing, "opencode" in listing) == (True, False)


@pytest.mark.exhaustive
async def test_codexs_answer_is_not_its_summary(play, start_engine, images):
    look = numbered(0, "exec_command", {"cmd": "ls"})
    replies = iter([look, DONE | {"content": "A summary."}, DONE])
    need_program("npm", "npm")
    engine, (harness,) = start_engine(lambda request: next(replies)), load_harnesses(["codex"])
    engine.usage |= {"prompt_tokens": 900_000, "total_tokens": 900_003}
    played = await play(engine, harness.command, dict(harness), images=images)
    assert ["tools" in request for request in engine.requests] == [True, False, True]
    assert played.end.answer == "Done."
