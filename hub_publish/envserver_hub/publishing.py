"""The steps of a push. Nothing reaches the Hub until the Space's own files have passed."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import get_token

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import is_success
from envserver.episodes.host.data_folder import image_store, prepare_data_folder
from envserver.llm.address import ModelAddress
from envserver.rollout.harness.library import make_openenv_importable
from envserver.sandbox.images.packages import packages_image
from envserver_client import AccessDeniedError, ClientError, Env
from envserver_hub.container import built_here
from envserver_hub.errors import PushError
from envserver_hub.hub import HubSpace
from envserver_hub.programs import link_programs
from envserver_hub.space import ENVIRONMENT, Plan, write_space
from envserver_protocol.owners import USER_KEY, USER_MODEL, USER_URL

Report = Callable[[str], None]
Ended = subprocess.CompletedProcess[str]
OWN_TOKEN = "ENVSERVER_TOKEN"
TRY_BACKEND = ("envserver", "doctor", "--backend=process")
FOR_A_PROGRAM = (
    "If a command was not found, add its Debian package to the class's `system_packages`, or give "
    "--system-package."
)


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
    system_packages: Sequence[str] = ()
    """The environment's own, and those that the user has added."""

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
        return Plan(repository, self.public, self.data, secrets, self.system_packages)


def publish(loaded: LoadedEnvironment, publication: Publication, report: Report) -> dict[str, str]:
    """Raises EnvserverError."""
    if OWN_TOKEN in publication.variables:
        raise PushError(f"Anyone can read a Space's variables. Give {OWN_TOKEN} as a --secret.")
    if OWN_TOKEN in publication.secrets and not publication.public:
        raise PushError(f"A private Space is guarded by the Hub's token. Leave out {OWN_TOKEN}.")
    space = HubSpace(publication.repository or loaded.name, publication.token)
    space.require_safe_to_replace(may_be_public=publication.public)
    with tempfile.TemporaryDirectory() as name, _programs(publication, report) as programs:
        folder = Path(name)
        arguments = write_space(loaded, folder, publication.plan(space.name), report)
        copy = _Copy(folder, arguments, publication, report, loaded, programs)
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
        copy.play_on(space)
    return {"space": space.name, "url": space.url, "commit": commit}


@contextlib.contextmanager
def _programs(publication: Publication, report: Report) -> Iterator[Path | None]:
    # A root's sandboxes are another user, who may not reach TMPDIR.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        (folder := Path(name)).chmod(0o755)
        yield folder if link_programs(publication.system_packages, folder, report) else None


@dataclass(frozen=True)
class _Copy:
    """Commands run on the Space's own files, so that one that was left out is missed here."""

    folder: Path
    arguments: Sequence[str]
    publication: Publication
    report: Report
    loaded: LoadedEnvironment
    programs: Path | None
    """Has links to those of this machine that the Space will have, if that is known."""

    def prove(self) -> None:
        make_openenv_importable()  # so that a failed download does not wait for the check
        count = self.publication.count
        check = ["envserver", "check", *self.arguments, *([f"--count={count}"] if count else [])]
        self._require("envserver check", self._check_in_image(check) or self._check_here(check))
        self.report("Running `openenv validate`.")
        self._require("openenv validate", self._run(["envserver_hub.validator", "."]))

    def _require(self, title: str, ended: Ended) -> None:
        if ended.returncode:
            self.report(ended.stdout.rstrip())
            hint = f" {FOR_A_PROGRAM}" if title == "envserver check" else ""
            raise PushError(f"`{title}` failed, so nothing was published.{hint}")

    def _check_in_image(self, check: Sequence[str]) -> Ended | None:
        if self.publication.backend != "auto":
            return None
        with built_here(self.folder, self.report) as image:
            if image is None:
                return None
            if image.run(TRY_BACKEND, {}).returncode:
                self.report("The Space's backend does not start in this engine's containers.")
                return None
            self.report("Running `envserver check` in the Space's image.")
            variables = self._variables({}) | self.publication.user_settings
            return image.run([*check, "--backend=process"], variables)

    def _check_here(self, check: Sequence[str]) -> Ended:
        if (backend := self.publication.backend) == "auto":
            backend = "auto" if self._run(TRY_BACKEND).returncode else "process"
        variables = self.publication.user_settings
        if backend == "process" and self.programs is not None:
            self._fetch_packages()
            variables |= self._only_its_programs()
            self.report("Running `envserver check`, with only the Space's programs on the PATH.")
        else:
            self.report(
                "Running `envserver check` with this machine's programs or backend, so it may miss "
                "what a Space lacks. With Docker and no --backend, it runs in the Space's image."
            )
        return self._run([*check, f"--backend={backend}"], variables)

    def _fetch_packages(self) -> None:
        """With this machine's compiler, as the Space's build has one for a bundled environment."""
        wanted, data = self.loaded.definition.sandbox_packages, self.publication.data
        if wanted and not (self.folder / ENVIRONMENT).exists():
            with contextlib.closing(image_store(prepare_data_folder(data), None)) as store:
                packages_image(store, wanted, self.loaded.base)

    def _only_its_programs(self) -> dict[str, str]:
        """For the server too, since an environment may offer a tool only if it finds a program."""
        if self.programs is None:
            return {}
        return dict.fromkeys(("PATH", "ENVSERVER_SANDBOX_PATH"), str(self.programs))

    def play_on(self, space: HubSpace) -> None:
        """The reference solution, which fails if the Space lacks a program that it needs."""
        loaded = self.loaded
        task = loaded.catalog.tasks()[0]
        token = self.publication.secrets.get(OWN_TOKEN) or space.token
        if _wants_another_token(space.name, token):
            self.report(f"No episode was played. To let it, repeat --secret {OWN_TOKEN}.")
            return
        if task.reference_reward is None:
            self.report(f"No episode was played, since {task.id!r} has no reference solution.")
            return
        command = ["envserver", "run", *self.arguments, f"--url={space.name}", "--count=1"]
        ended = self._run([*command, "--json"], {OWN_TOKEN: token, **self._only_its_programs()})
        outcome = json.loads(ended.stdout)["outcomes"][0] if ended.stdout else {}
        if not is_success(task, outcome.get("reward") or 0, loaded.class_for(task).reward_range):
            space.print_log(self.report, build=False)
            raise PushError(
                f"{space.name} is running, but the solution of {task.id!r} does not earn its "
                f"reward there. {outcome.get('explanation') or ''} Try it at {space.url}"
            )
        self.report(f"The solution of {task.id!r} earned its reward there.")

    def _variables(self, own: Mapping[str, str]) -> dict[str, str]:
        """The environment's code may need the Space's. Ours would change these commands."""
        given = {**own, **self.publication.variables, **self.publication.secrets}
        return {name: value for name, value in given.items() if "ENVSERVER_" not in name}

    def _run(self, command: Sequence[str], more: Mapping[str, str] | None = None) -> Ended:
        variables = self._variables(os.environ)
        variables["ENVSERVER_DATA"] = str(self.publication.data.expanduser().absolute())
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
