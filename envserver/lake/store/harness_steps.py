"""A harness runs its own tools, so its steps are read from the conversation that was captured."""

from collections.abc import Iterator
from typing import Any

from envserver.journal import Trajectory
from envserver.journal.messages import in_template_form
from envserver.journal.records import Intent, Result
from envserver.journal.trajectory import Step
from envserver_protocol.replies import StepObservation
from envserver_protocol.results import AnyResult


def with_harness_steps(trajectory: Trajectory, *, alone: bool = False) -> Trajectory:
    """They come before the journal's own steps, or with `alone` in their place."""
    if not trajectory.is_by_harness:
        return trajectory
    steps = []
    for name, arguments, text in _calls_in(trajectory.messages or []):
        common: dict[str, Any] = {"time": trajectory.start.time, "step": 0}
        observation = StepObservation(tool_name=name, result=AnyResult(text=text or ""))
        result = None if text is None else Result(**common, observation=observation, seconds=0)
        steps.append(
            Step(intent=Intent(**common, tool_name=name, arguments=arguments), result=result)
        )
    steps += [] if alone else [step.model_copy(deep=True) for step in trajectory.steps]
    for number, step in enumerate(steps, 1):
        step.intent.step = number
    return trajectory.model_copy(update={"steps": steps})


def _calls_in(attached: list[dict[str, Any]]) -> Iterator[tuple[str, Any, str | None]]:
    try:
        messages = list(map(in_template_form, attached))
    except (LookupError, TypeError, AttributeError):  # a program in the sandbox wrote them
        return
    for index, message in enumerate(messages):
        calls = message.get("tool_calls", ())
        answers = [each for each in messages[index + 1 :][: len(calls)] if each["role"] == "tool"]
        for number, call in enumerate(calls):
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            text = answers[number]["content"] if number < len(answers) else None
            yield name, arguments if isinstance(arguments, dict) else str(arguments), text
