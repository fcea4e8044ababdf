"""Gymnasium's own environments, and some that are made to misbehave."""

import base64
import io
import json
import random

import PIL.Image
import pytest

from envserver.environment.errors import DefinitionError
from envserver_protocol.requests import CallTool, Reset
from tests.wrappers.playing import call, directly, ending, start

pytestmark = pytest.mark.slow

DIRECT = """
import gymnasium, json, numpy, sys
name, plans = json.loads(sys.argv[1])
returns = []
for seed, actions in enumerate(plans):
    env, total = gymnasium.make(name), 0
    env.reset(seed=seed)
    for action in actions:
        action = numpy.float32(action) if isinstance(action, list) else action
        _, reward, terminated, truncated, _ = env.step(action)
        total += float(reward)
        if terminated or truncated:
            break
    returns.append(total)
print(json.dumps(returns))
"""
MOODY = "gym:gym_samples:Moody-v0,reward_range=0:10,seeds=1"


@pytest.mark.parametrize(
    ("name", "returns", "draw"),
    [
        ("CartPole-v1", (0, 500), lambda dice: dice.randrange(2)),
        ("Pendulum-v1", (-3300, 0), lambda dice: [dice.uniform(-2, 2)]),
    ],
)
async def test_the_returns_are_those_of_playing_it_directly(wrap, name, returns, draw):
    (low, high), dice = returns, random.Random(0)
    served = await wrap(f"gym:{name},reward_range={low}:{high},seeds=3")
    plans = [[draw(dice) for _ in range(200)] for _ in range(3)]
    expected = await directly(served, DIRECT, [name, plans])
    scores = [(await ending(served, plan, f"seed-{n}")).score for n, plan in enumerate(plans)]
    assert [each.parts["return"] for each in scores] == expected
    assert len(set(expected)) > 1
    shares = [(each - low) / (high - low) for each in expected]
    assert [each.reward for each in scores] == pytest.approx(shares)


async def test_stopping_early_and_invalid_actions_gain_nothing_where_steps_cost(wrap):
    served = await wrap("gym:CliffWalking-v1,reward_range=-100:0,seeds=20", steps=15)
    up, right, down = 0, 1, 2
    solved = await ending(served, [up, 9, *[right] * 11, down])
    assert (solved.score.reward, solved.score.parts["return"]) == (pytest.approx(0.87), -13)
    for actions in ([], [up], [9] * 15, [up] * 15):
        assert (await ending(served, actions)).score.reward == 0
    catalog = served[1].catalog
    train, test = ({task.seed for task in catalog.tasks(each)} for each in ("train", "test"))
    assert (len(train), len(test), train & test) == (20, 2, set())
    assert catalog.at(0).prompt.endswith("Observation:\n36")
    assert "## Action Space" in catalog.at(0).prompt
    assert "## Version" not in catalog.at(0).prompt


async def test_stopping_before_the_first_cost_gains_nothing(wrap):
    served = await wrap("gym:gym_samples:Toll-v0,reward_range=0:2,seeds=1")
    assert [(await ending(served, [0] * steps)).score.reward for steps in (2, 3)] == [0, 0.5]


async def test_a_crash_that_stands_for_an_illegal_action_earns_0(wrap):
    served = await wrap("gym:gym_samples:Password-v0,reward_range=0:2,seeds=2")
    assert (await ending(served, ["word0"])).score.reward == 0.5
    assert (await ending(served, ["nonsense"], "seed-1")).score.reward == 0


async def test_spaces_become_typed_arguments_and_readable_observations(wrap):
    served = await wrap("gym:gym_samples:Panel-v0,reward_range=-2:10,seeds=1")
    schema = served[1].tools["act"].description.input_schema["properties"]
    assert (schema["lever"]["minimum"], schema["lever"]["maximum"]) == (-1, 1)
    assert schema["dials"]["description"] == "From [0.0, -1.0] to [1.0, 5.0]."
    episode = await start(served)
    assert "programmers" not in episode.start.prompt
    seen = (await episode.step(CallTool(tool_name="observe", arguments={}))).observation.result
    picture = PIL.Image.open(io.BytesIO(base64.b64decode(seen.images[0].data)))
    assert (picture.size, picture.getpixel((39, 31))) == ((40, 32), (1, 2, 3))

    valid = {"lever": -1, "dials": [0.1, 4], "keys": [[1, 0], [1, 3]], "from_": "abc"}
    for wrong in [
        {"lever": 2},
        {"lever": 0.5},
        {"lever": None},
        {"lever": 10**30},
        {"dials": [2, 0]},
        {"dials": [0, [0]]},
        {"keys": [[256, 0], [1, 3]]},
        {"keys": [[1, 0]]},
        {"from_": "too long"},
    ]:
        assert (await call(episode, **valid | wrong)).startswith("Error: The action is not valid")
    last = {"lever": -1, "dials": [0.1, 4], "keys": [[1, 0], [1, 3]], "from": "abc"}
    for lever in (-1, "-1"):
        text = await call(episode, **valid | {"lever": lever})
        assert json.loads(text) == {"last": last, "screen": "[image 1]"}
    assert episode.end.score.parts["return"] == 8


async def test_a_text_is_a_message_and_a_return_past_the_range_is_clipped(wrap):
    episode = await start(served := await wrap(f"{MOODY},max_steps=2"))
    assert await call(episode, "say", content="jackpot") == "step1noteFalse"
    await call(episode, "say", content="more")
    score = episode.end.score
    assert (score.reward, score.parts["return"]) == (1, 51)
    assert "outside the reward_range" in score.explanation
    assert (await ending(served, ["one"])).score.reward == pytest.approx(0.1)


async def test_a_crash_is_0_if_the_action_caused_it_and_otherwise_unscored(wrap):
    rows = [
        {"id": "sound", "prompt": "Behave."},
        {"id": "strict", "options": {"only": "e2e4"}},
        {"id": "broken", "options": {"breaks_at": 2}, "seed": 7},
    ]
    served = await wrap(MOODY, rows)
    assert served[1].catalog.with_id("sound").prompt == "Behave.\n\nObservation:\nready"
    assert (await ending(served, ["nonsense"], "strict")).score.reward == 0
    for action in ("boom", "exit", "nan", "vast"):
        score = (await ending(served, ["fine", action], "sound")).score
        assert (score.reward, score.parts["return"]) == (0, 1)
    outage = await ending(served, ["fine", "fine"], "broken")
    assert (outage.status, outage.score) == ("error", None)
    assert "the simulator is down" in outage.reason
    assert (await ending(served, ["fine", "fine", "lose"], "sound")).score.reward == 0


@pytest.mark.exhaustive
async def test_an_action_that_hangs_it_earns_0(wrap):
    assert (await ending(await wrap(MOODY, command_s=3), ["fine", "hang"])).score.reward == 0


async def test_what_a_fork_may_not_do_moves_it_to_a_sandbox_that_no_episode_shares(wrap):
    manager, loaded = served = await wrap(MOODY)
    episode = await start(served)
    assert await call(episode, action="first") == "step1noteFalse"
    assert await call(episode, action="write") == "step2noteTrue"
    assert await call(await start(served), action="first") == "step1noteFalse"

    fork = await manager.open_episode(loaded, Reset(snapshot=await episode.snapshot(60)))
    assert await call(fork, action="stop") == "step3noteTrue"
    assert fork.end.score.parts["return"] == 3


async def test_a_start_that_does_not_repeat_is_left_out_of_the_prompt(wrap):
    episode = await start(await wrap(f"{MOODY},unrepeatable=True"))
    assert "Observation:" not in episode.start.prompt
    assert len(await call(episode, "observe")) == 32


@pytest.mark.parametrize(
    ("address", "rows", "words"),
    [
        ("gym:CartPol-v1", [], "Did you mean: `CartPole`"),
        ("gym:LunarLander-v3", [], "package=NAME"),
        ("gym:CartPole-v1,colour=red", [], "unexpected keyword argument 'colour'"),
        ("gym:CartPole-v1", [{"id": "a", "options": {"low": "x"}}], "could not reset the task 'a'"),
    ],
)
async def test_what_cannot_be_made_is_refused_at_the_start(wrap, address, rows, words):
    with pytest.raises(DefinitionError, match=words):
        await wrap(f"{address},reward_range=0:1", rows)
