"""The options that choose who plays, and the policy that they make."""

import functools
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from envserver.cli.options import option, read_pairs
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.manager import EpisodeManager
from envserver.rollout import ChatModel
from envserver.rollout.harness.definition import load_harnesses
from envserver.rollout.harness.library import make_openenv_importable
from envserver.rollout.policy import Policy
from envserver.rollout.script_policy import Noop, Oracle
from envserver_protocol.errors import EnvserverError

if TYPE_CHECKING:
    from envserver.rollout.harness.policy import HarnessPolicy

Prepare = Callable[[EpisodeManager], Awaitable[None]]
"""What a policy must do with the manager before it plays."""

model_option = functools.partial(option, rich_help_panel="With a model")

PolicyName = Annotated[
    str,
    option(
        "--policy",
        "`oracle` plays the reference solution, `noop` only submits, and a URL is a model's "
        "OpenAI-compatible endpoint.",
        metavar="oracle|noop|URL",
    ),
]
Model = Annotated[str | None, model_option("--model", "Its name there.", metavar="NAME")]
Sampling = Annotated[
    list[str] | None,
    model_option("--sampling", "A field of each request: temperature=0.7.", metavar="NAME=JSON"),
]
SystemPrompt = Annotated[str | None, model_option("--system-prompt", "Comes before each task.")]
GradeLastMessage = Annotated[
    bool,
    model_option(
        "--grade-last-message/--no-grade-last-message",
        "Take a last message in plain text as the answer.",
    ),
]
Vision = Annotated[bool, model_option("--vision", "Show it the images in results.")]
Harnesses = Annotated[
    list[str] | None,
    model_option(
        "--harness",
        "An agent program that plays in the sandbox: codex, mini-swe-agent, opencode, pi, command "
        "or a TOML file. Of several, or with `random`, each episode draws one.",
        metavar="NAME",
    ),
]
Command = Annotated[str | None, model_option("--command", "What `--harness command` runs.")]


@dataclass(frozen=True)
class Choice:
    name: str
    model: str | None
    sampling: list[str] | None
    system_prompt: str | None
    grade_last_message: bool
    vision: bool
    harnesses: list[str] | None
    command: str | None


def policy_for(
    choice: Choice, load: Callable[[], LoadedEnvironment], *, rules_out_harness: bool
) -> tuple[Policy, Prepare | None]:
    """`rules_out_harness` is for the command's other options, such as `--url`."""
    if not choice.name.startswith(("http://", "https://")):
        return _script(choice, load), None
    if choice.model is None:
        raise EnvserverError("Give --model too: the name under which the endpoint serves it.")
    if choice.harnesses or choice.command:
        if rules_out_harness or choice.system_prompt or choice.vision:
            raise EnvserverError(
                "A harness has its own tools and prompts, and runs on this machine. Leave out "
                "--url, --vary-tools, --system-prompt and --vision."
            )
        policy = _harness_policy(choice, choice.model)
        return policy, policy.prepare
    model = ChatModel(
        choice.name,
        choice.model,
        sampling=read_sampling(choice.sampling),
        system_prompt=choice.system_prompt,
        grade_last_message=choice.grade_last_message,
        vision=choice.vision,
    )
    return model, None


def read_sampling(settings: list[str] | None) -> dict[str, object]:
    sampling: dict[str, object] = {}
    for name, text in read_pairs(settings, "--sampling", "NAME=JSON").items():
        try:
            sampling[name] = json.loads(text)
        except ValueError:
            sampling[name] = text
    return sampling


def _script(choice: Choice, load: Callable[[], LoadedEnvironment]) -> Policy:
    if choice.harnesses or choice.command:
        raise EnvserverError("A harness needs a model: give --policy URL and --model.")
    if choice.name not in ("oracle", "noop"):
        raise EnvserverError(f"Unknown policy {choice.name!r}. Give oracle, noop or an http URL.")
    if choice.model is not None:
        raise EnvserverError("--model needs the model's endpoint: --policy URL.")
    return Oracle(load()) if choice.name == "oracle" else Noop()


def _harness_policy(choice: Choice, model: str) -> "HarnessPolicy":
    harnesses = load_harnesses(choice.harnesses or [], choice.command)
    make_openenv_importable()
    from envserver.rollout.harness.policy import HarnessPolicy

    sampling = read_sampling(choice.sampling)
    return HarnessPolicy(harnesses, choice.name, model, sampling, choice.grade_last_message)
