"""The steps of a push. Nothing reaches the Hub until the Space's own files have passed."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import get_token

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import is_success
from envserver.llm.address import ModelAddress
from envserver.rollout.harness.library import make_openenv_importable
from envserver_client import AccessDeniedError, ClientError, Env
from envserver_hub.errors import PushError
from envserver_hub.hub import HubSpace
from envserver_hub.space import Plan, write_space
from envserver_protocol.owners import USER_KEY, USER_MODEL, USER_URL

Report = Callable[[str], None]
OWN_TOKEN = "ENVSERVER_TOKEN"


@dataclass(frozen=True)
class Publication:
    repository: str | None
    public: bool
    token: str | None = field(repr=False)
    variables: Mapping[str, str]
    secrets: Mapping[str, str] = field(repr=False)
    data: Path
    backend: str
    count: int | None
    """How many tasks to check."""
    user_model: ModelAddress | None = None

    @property
    def user_settings(self) -> dict[str, str]:
        """The Space gets them as secrets, since the address may hold a key too."""
        if (user := self.user_model) is None:
            return {}
        key = {USER_KEY: user.key} if user.key else {}
        return {USER_URL: user.url, USER_MODEL: user.model, **key}

    def plan(self, repository: str) -> Plan:
        tokens = (
            self.token,
            get_token(),
            os.environ.get(OWN_TOKEN),
            self.user_settings.get(USER_KEY),
        )
        secrets = [*filter(None, tokens), *self.secrets.values()]
        return Plan(repository, self.public, self.data, secrets)


def publish(loaded: LoadedEnvironment, publication: Publication, report: Report) -> dict[str, str]:
    """Raises EnvserverError."""
    if OWN_TOKEN in publication.variables:
        raise PushError(f"Anyone can read a Space's variables. Give {OWN_TOKEN} as a --secret.")
    if OWN_TOKEN in publication.secrets and not publication.public:
        raise PushError(f"A private Space is guarded by the Hub's token. Leave out {OWN_TOKEN}.")
    space = HubSpace(publication.repository or loaded.name, publication.token)
    space.require_safe_to_replace(may_be_public=publication.public)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arguments = write_space(loaded, folder, publication.plan(space.name), report)
        copy = _Copy(folder, arguments, publication, report)
        copy.prove()
        space.require_safe_to_replace(may_be_public=publication.public)  # the check may take hours
        report(f"Uploading to {space.name}.")
        space.create()
        space.configure(
            publication.variables, publication.user_settings | dict(publication.secrets)
        )
        commit = space.upload(folder, folder.rglob("*"))
        if publication.public:
            space.open_to_all(report)
        space.wait_until_running(commit, report)
        copy.play_on(space, loaded)
    return {"space": space.name, "url": space.url, "commit": commit}


@dataclass(frozen=True)
class _Copy:
    """Commands run on the Space's own files, so that one that was left out is missed here."""

    folder: Path
    arguments: Sequence[str]
    publication: Publication
    report: Report

    def prove(self) -> None:
        make_openenv_importable()  # so that a failed download does not wait for the check
        options = [f"--backend={self._backend()}"]
        options += [f"--count={self.publication.count}"] if self.publication.count else []
        for title, command in {
            "envserver check": ["envserver", "check", *self.arguments, *options],
            "openenv validate": ["envserver_hub.validator", "."],
        }.items():
            self.report(f"Running `{title}`.")
            if (ended := self._run(command, self.publication.user_settings)).returncode:
                self.report(ended.stdout.rstrip())
                raise PushError(f"`{title}` failed, so nothing was published.")

    def play_on(self, space: HubSpace, loaded: LoadedEnvironment) -> None:
        """The reference solution, which fails if the Space lacks a program that it needs."""
        task = loaded.catalog.tasks()[0]
        token = self.publication.secrets.get(OWN_TOKEN) or space.token
        if _wants_another_token(space.name, token):
            self.report(f"No episode was played. To let it, repeat --secret {OWN_TOKEN}.")
            return
        if task.reference_reward is None:
            self.report(f"No episode was played, since {task.id!r} has no reference solution.")
            return
        command = ["envserver", "run", *self.arguments, f"--url={space.name}", "--count=1"]
        ended = self._run([*command, "--json"], {OWN_TOKEN: token})
        outcome = json.loads(ended.stdout)["outcomes"][0] if ended.stdout else {}
        if not is_success(task, outcome.get("reward") or 0, loaded.class_for(task).reward_range):
            space.print_log(self.report, build=False)
            raise PushError(
                f"{space.name} is running, but the solution of {task.id!r} does not earn its "
                f"reward there. {outcome.get('explanation') or ''} Try it at {space.url}"
            )
        self.report(f"The solution of {task.id!r} earned its reward there.")

    def _backend(self) -> str:
        """The Space's own, under which commands meet more limits."""
        if self.publication.backend != "auto":
            return self.publication.backend
        if self._run(["envserver", "doctor", "--backend=process"]).returncode == 0:
            return "process"
        self.report("A Space uses the process backend, which cannot be tried on this machine.")
        return "auto"

    def _run(
        self, command: Sequence[str], more: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        publication = self.publication
        # The environment's code may need the Space's variables. Ours would change these commands.
        given = {**os.environ, **publication.variables, **publication.secrets}
        variables = {name: value for name, value in given.items() if "ENVSERVER_" not in name}
        variables["ENVSERVER_DATA"] = str(publication.data.expanduser().absolute())
        # -P, since the Space has a folder named `envserver`. -B leaves no bytecode to be uploaded.
        return subprocess.run(
            [sys.executable, "-P", "-B", "-m", *command],
            cwd=self.folder,
            env={**variables, **(more or {})},
            stdout=subprocess.PIPE,
            text=True,
        )


def _wants_another_token(space: str, token: str) -> bool:
    try:
        Env(space, token=token).splits()
    except ClientError as error:
        return isinstance(error, AccessDeniedError)
    return False
