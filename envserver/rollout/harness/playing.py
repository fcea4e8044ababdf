"""Runs a harness in an episode's sandbox, as one step."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from envserver.answers.reasoning import final_answer
from envserver.episodes.episode import Episode
from envserver.episodes.execution.calls import Work
from envserver.episodes.manager import EpisodeManager
from envserver.episodes.rewards import RewardSettings
from envserver.journal.records import HARNESS_STEP
from envserver.rollout.harness.capture import Capture
from envserver.rollout.harness.definition import Harness, HarnessError
from envserver.rollout.harness.recording import Recording
from envserver.rollout.harness.running import Run
from envserver.sandbox.images.agent_layers import agent_image
from envserver.sandbox.threads import in_thread
from envserver_protocol.replies import StepObservation
from envserver_protocol.requests import Annotation, CallTool, Message
from envserver_protocol.speech import names_submit

NO_SUBMIT = "\n\nYou have no `submit` tool. Your files are graded when you finish."
_BY_STEPS = {"steps", "edits", "recovery", "steps_used", "edits_used", "repeats"}


@dataclass(frozen=True)
class Played:
    exit_code: int | None
    """None if the harness was stopped."""
    recording: Recording


async def install(manager: EpisodeManager, harnesses: Sequence[Harness]) -> None:
    """From now on its sandboxes have them. Raises HarnessError or SandboxError."""
    _refuse_rewards_by_steps(manager.services.rewards)
    manager.backend.require_capability("network")
    sandbox_specs = manager.services.sandbox_specs
    for harness in harnesses:
        if harness.pip or harness.npm:
            sandbox_specs.add_layer(
                await in_thread(agent_image, sandbox_specs.images, harness.pip, harness.npm)
            )


async def play(
    episode: Episode, harness: Harness, capture: Capture, grade_last_message: bool = True
) -> Played:
    """To its end. Raises HarnessError or the endpoint's error, and then leaves it running."""
    episode.annotate(Annotation(labels={"harness": harness.name}))
    try:
        exit_code = await _play_steps(episode, harness, capture, grade_last_message)
    finally:
        # Shielded, so that the calls are journalled however often this is cancelled.
        recording = await asyncio.shield(in_thread(_record, episode, capture))
    return Played(exit_code, recording)


def _refuse_rewards_by_steps(rewards: RewardSettings) -> None:
    names = sorted(_BY_STEPS & {*rewards.weights, *rewards.constraints})
    if names := names + (["judge"] if rewards.judge else []):
        raise HarnessError(
            "A harness plays as one step, so rewards that count or judge steps would be wrong. "
            f"Take {', '.join(names)} out of the rewards' settings."
        )


def _record(episode: Episode, capture: Capture) -> Recording:
    recording = capture.recording()
    for annotation in recording.annotations:
        episode.annotate(annotation)
    return recording


async def _play_steps(
    episode: Episode, harness: Harness, capture: Capture, grade_last_message: bool
) -> int | None:
    prompt, exit_code = episode.start.prompt, None
    action = CallTool(tool_name=HARNESS_STEP, arguments={"command": harness.command.strip()})
    while episode.end is None:
        calls_before = capture.calls
        note = NO_SUBMIT if names_submit(prompt) else ""
        run = Run(harness, prompt + note, capture, is_first=not episode.steps)
        observation = await _step(episode, action, run)
        exit_code = getattr(observation.result, "exit_code", None)
        if run.lack:
            raise HarnessError(f"The harness {harness.name} needs {run.lack} in its sandbox.")
        if episode.end is None:
            await capture.check_endpoint()
        if capture.failure and episode.end is None:
            raise capture.failure
        if reason := capture.limit_reached:
            episode.truncate(reason)
            await episode.finish()
        elif not capture.calls and (how := _failure_in(observation)):
            raise HarnessError(f"The harness {harness.name} failed before any model call, {how}")
        elif episode.end is None:
            is_heard = grade_last_message or episode.start.is_conversation
            text = await in_thread(capture.last_message, calls_before) if is_heard else ""
            prompt = await _prompt_after(episode, prompt, text)
    return exit_code


async def _prompt_after(episode: Episode, prompt: str, text: str) -> str:
    """Says the text. A task of several steps answers with the next, and a conversation goes on."""
    observation = await _step(episode, Message(type="message", content=text).as_call())
    if not episode.start.is_conversation:
        return observation.result.text if observation.result else prompt
    # Each run of a harness begins with no memory.
    return f"{prompt}\n\nYou said:\n{final_answer(text)}\n\nThe reply:\n{observation.text}"


async def _step(episode: Episode, action: CallTool, work: Work | None = None) -> StepObservation:
    observation = (await episode.step(action, work)).observation
    assert isinstance(observation, StepObservation)
    return observation


def _failure_in(observation: StepObservation) -> str | None:
    """Running out of time is none, since the model may have been writing its first reply."""
    result, error = observation.result, observation.error
    if error and error.error_type == "execution_error":
        return f"with this error: {error.message[-1000:]}"
    if result and (exit_code := getattr(result, "exit_code", None)):
        return f"with exit code {exit_code}. Its output ends:\n{result.text[-1000:]}"
    return None
