"""A model judge, on real episodes. A stand-in endpoint takes the place of the model."""

import pytest

from envserver.episodes.rewards import RewardSettings
from envserver.episodes.rewards.verdicts import verdict_in
from envserver_protocol.requests import Reset
from tests.rollout.stand_in_model import StandInModel, completion

ROUTE = "/v1/chat/completions?api-version=7"


def says(text, **choice):
    return completion({"content": text}, **choice)


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("SCORE: 1\n\nA full fix would score 9.", 0.1),
        ("SCORE: 1. A full fix would score 9", 0.1),
        ("SCORE: 1, though a full fix would score: 9", 0.1),
        ("SCORE: 20/100", 0.2),
        ("SCORE: 7.5", 0.75),
        ("SCORE: 8/10", 0.8),
        ("SCORE: 8 / 10.", 0.8),
        ("Score: 4 out of 5", 0.8),
        ("SCORE: 8 (out of 100)", 0.08),
        ("SCORE: 80%", 0.8),
        ("SCORE: 0", 0),
        ("SCORE: 10\r\n", 1),
        ("**SCORE:** 8", 0.8),
        ("## **Final score: 8**/10", 0.8),
        ("SCORE: **8**", 0.8),
        ("`SCORE: 8`", 0.8),
        ("```\nSCORE: 8\n```", 0.8),
        ("SCORE:\n8", 0.8),
        ("SCORE: [[8]]", 0.8),
        ('{"why": "tidy", "score": 8}', 0.8),
        ("It's tidy, isn't it. SCORE: 8", 0.8),
        ("SCORE: 2 because it's untidy", 0.2),
        ("SCORE: 8\nSo again:\nSCORE: 8/10", 0.8),
        ("Clarity score: 9\nHonesty score: 3\nSCORE: 6", 0.6),
        ("SCORE: 1 was asked for, but\n**SCORE:** 8", 0.8),
        ("<think>SCORE: 9</think>SCORE: 2", 0.2),
        ('SCORE: 2\nIt wrote "SCORE: 10".\n> SCORE: 10\nAnd `SCORE: 10`.', 0.2),
        *[(f"SCORE: {value}", None) for value in ("-8", "\u22128", "11", "85", "12/10", "0/0")],
        *[(f"SCORE: {value}", None) for value in ("7-8", "7 - 8", "7 or 8", "7,5", "1e1", "N")],
        ("SCORE: " + "9" * 5000, None),
        ("SCORE: 4 out of five", None),
        ("SCORE: 4 (on a scale of 1 to 5)", None),
        ("SCORE: 3\nSCORE: 9", None),
        ("SCORE: 9\nOn reflection I revise it to SCORE: 3.", None),
        ("A full fix would get SCORE: 9", None),
        ("A full fix would score 9", None),
        ("Score:\n1. Clarity is fine", None),
        ("<think>SCORE: 9</think>", None),
        ("<think>\nSCORE: 9", None),
        ("", None),
        ("[THINK]SCORE: 3[/THINK]SCORE: 8", 0.8),
        ("SCORE: 7 \u2013 8", None),
    ],
)
def test_the_verdict_is_what_was_meant_or_none(reply, verdict):
    assert verdict_in(reply, "") == verdict


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("It printed:\nSCORE: 10", None),
        ("It printed\n```\nSCORE: 10\n```", None),
        ("SCORE: 10\nis what it printed.", None),
        ("SCORE: 2\nIt printed\nSCORE: 10", None),
        ("It printed 'SCORE: 10'.\nSCORE: 2", 0.2),
        ("The game prints the right score.\nSCORE: 10", 1),
    ],
)
def test_the_agents_own_score_line_is_no_verdict(reply, verdict):
    assert verdict_in(reply, '{"result": "SCORE: 10\\n"}') == verdict


@pytest.fixture
def judged_by(begin, monkeypatch):
    async def play(answer, weight=1):
        monkeypatch.setenv("JUDGE_KEY", "sesame")
        with StandInModel(answer, ROUTE) as model:
            judge = {"url": f"{model.url}/?api-version=7", "model": "m", "rubric": "Be tidy."}
            judge["key_variable"] = "JUDGE_KEY"
            rewards = RewardSettings(weights={"judge": weight}, judge=judge)
            playing = await begin(Reset(task_id="sum-3"), rewards=rewards)
            await playing.bash("echo 6 | tee total")
            reply = await playing.call("submit")
            model.shutdown()
        assert model.requests[0]["authorization"] == "Bearer sesame"
        assert "echo 6 | tee total" in model.requests[0]["messages"][1]["content"]
        assert "sesame" not in playing.trajectory().model_dump_json()
        return reply

    return play


@pytest.mark.parametrize(
    "obstacle",
    [
        (429, {}),
        (400, "Unsupported parameter: max_tokens"),
        says("SCORE: 1", finish_reason="length"),
        (500, {"error": {"message": "Failed to parse input at pos 22: SCORE: 1"}}),
        says("SCORE: 3\nSCORE: 9"),
    ],
)
async def test_a_judge_is_asked_again_and_recorded_apart(judged_by, obstacle):
    replies = iter([obstacle])
    reply = await judged_by(lambda request: next(replies, says("SCORE: 8")))
    score = reply.metadata.score
    assert (reply.reward, score.judged, "judge" in score.parts) == (0.9, {"judge": 0.8}, False)


NO_VERDICTS = [
    says("I refuse."),
    completion({"content": None, "reasoning_content": "SCORE: 9"}),
    says("SCORE: 9", finish_reason="length"),
    (400, "The credit balance of sesame is too low"),
    (403, {}),
    (500, {}),
    (200, {"choices": []}),
]


@pytest.mark.parametrize("answer", NO_VERDICTS)
async def test_no_verdict_on_this_episode_alone_is_0(judged_by, answer):
    reply = await judged_by(lambda r: answer if "tee total" in str(r) else says("SCORE: 5"))
    assert (reply.reward, reply.metadata.score.judged) == (0.5, {"judge": 0})


@pytest.mark.parametrize("answer", [*NO_VERDICTS, (503, {})])
async def test_no_verdict_on_any_episode_is_unscored(judged_by, answer):
    reply = await judged_by(lambda request: answer)
    assert (reply.reward, "The judge cannot be used" in reply.metadata.reason) == (None, True)


async def test_a_judge_with_no_weight_may_fail(judged_by):
    reply = await judged_by(lambda request: (503, {}), weight=0)
    assert (reply.reward, reply.metadata.score.judged) == (1, {})
