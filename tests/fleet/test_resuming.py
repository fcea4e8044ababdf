"""The resume logic that our client and the gateway's relay share."""

import pytest

from envserver_protocol.resuming import Phase, ResumableEpisode, number_step


def reply(step=0, done=False, trajectory="t", session="s"):
    metadata = {"trajectory_id": trajectory, "session_id": session, "step": step}
    return {"done": done, "metadata": metadata}


def running(**arguments):
    episode = ResumableEpisode(arguments)
    episode.prepare_reset()
    assert episode.on_reset(reply())
    return episode


def test_a_gateway_hears_of_a_key_once_a_server_may_know_it():
    episode = ResumableEpisode({"task_id": "a", "seed": 1})
    assert episode.placement_request() == {"task_id": "a", "only_resume": False}
    assert episode.prepare_reset() == {"task_id": "a", "seed": 1, "resume_key": episode.key}
    known = {"task_id": "a", "resume_key": episode.key}
    assert episode.placement_request() == {**known, "only_resume": False}
    episode.on_reset(reply())
    assert episode.placement_request() == {**known, "only_resume": True}
    assert ResumableEpisode({"resume_key": "mine"}).placement_request()["resume_key"] == "mine"


def test_a_resume_catches_up_and_refuses_another_episode():
    episode = running()
    assert episode.on_reset(reply(step=3, session="new"))
    assert not episode.on_reset(reply(trajectory="another", session="stray"))
    assert (episode.phase, episode.steps, episode.session_id) == (Phase.RUNNING, 3, "new")


def test_a_repeated_step_neither_lowers_the_count_nor_reopens_the_episode():
    episode = running()
    episode.on_step(reply(step=2, done=True))
    episode.on_step(reply(step=1))
    assert (episode.phase, episode.steps) == (Phase.ENDED, 2)


@pytest.mark.parametrize(
    ("arguments", "follows"),
    [
        ({"task_id": "a", "snapshot": None}, True),
        ({"resume_key": "same"}, True),
        ({"resume_key": "another"}, False),
        ({"snapshot": "elsewhere"}, False),
    ],
)
def test_only_a_running_episode_passes_its_slot_on(arguments, follows):
    previous, episode = running(resume_key="same"), ResumableEpisode(arguments)
    assert episode.can_follow(previous) is follows
    previous.on_end()
    assert not episode.can_follow(previous)


def test_only_a_well_formed_tool_call_is_numbered_and_only_once():
    action = {"tool_name": "bash"}
    assert [number_step(action, number) for number in (4, 5)] == [True, True]
    assert action == {"tool_name": "bash", "metadata": {"step": 4}}
    for other in ({"type": "list_tools"}, {"tool_name": "bash", "metadata": None}, "text"):
        assert not number_step(other, 1)
