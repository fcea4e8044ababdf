"""Reads a Harbor folder. None of its code is run, and no image is built yet."""

import re
import tomllib
from pathlib import Path

from pydantic import ValidationError

from envserver import ImageRecipe, Row, Task
from envserver.toolkit import backstop_s
from envserver_coding.archives import digest_of
from envserver_coding.harbor import machines
from envserver_coding.harbor.artifacts import PACK_S
from envserver_coding.harbor.files import FolderError, entries_as_they_are, entries_in, read_text
from envserver_coding.harbor.preparing import SETUP_S
from envserver_coding.harbor.settings import Machine, Settings, StepSettings, VerifierSettings
from envserver_coding.harbor.task import USES_A_SERVICE, Mode, Step, TerminalTask, Verifier

DEFAULT_COMMAND_S = 600
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n)*", re.IGNORECASE)


def parse_folder(row: Row) -> TerminalTask:
    try:
        return _Reader(row, _read_settings(row)).task()
    except FolderError as error:
        raise row.error(str(error.path.relative_to(row.folder)), error.problem) from error
    except OSError as error:
        raise row.error(str(error.filename), f"cannot be read: {error.strerror}") from error


def _read_settings(row: Row) -> Settings:
    try:
        table = tomllib.loads(read_text(row.folder, row.folder / "task.toml"))
        repr(table)  # raises for a number of more digits than a message could show
        return Settings.model_validate(table)
    except ValidationError as error:
        for problem in error.errors():
            if problem["type"] == "extra_forbidden":
                raise row.error(".".join(map(str, problem["loc"])), "not supported") from error
        raise
    except (ValueError, RecursionError) as error:
        raise row.error("task.toml", f"is not valid TOML: {error}") from error


def _longest_s(verifier: Verifier) -> float:
    """An agent that could make grading outlast its limit would end unscored."""
    limits = [verifier.timeout_s, *(each.timeout_sec for each in verifier.collect)]
    return 3600 + sum(map(backstop_s, [*limits, *[PACK_S] * len(verifier.artifacts)]))


class _Reader:
    def __init__(self, row: Row, settings: Settings) -> None:
        self._row = row
        self._top = row.folder
        self._settings = settings
        self._machine = settings.environment
        self._own = settings.metadata.envserver
        self._context = self._top / "environment"

    def task(self) -> TerminalTask:
        row, settings, machine = self._row, self._settings, self._machine
        machines.refuse_unsupported(row, "environment", machine, self._context)
        if (self._top / "trajectory.json").exists():
            raise row.error("trajectory.json", "not supported: an earlier context")
        listed = settings.steps or [StepSettings(name="task")]
        if len({step.name for step in listed}) < len(listed):
            raise row.error("steps", "two have the same name")
        user, hosts = self._agent_of(listed)
        steps = [self._step(each, user, hosts) for each in listed]
        return TerminalTask(
            id=row.id,
            split=row.split,
            level=self._own.level,
            prompt=steps[0].instruction,
            reference_reward=1.0 if all(step.solution for step in steps) else None,
            image=self._image(user),
            packages=self._own.packages,
            allowed_hosts=hosts,
            variables=machines.expanded(row, "environment", machine.env),
            limits=machines.limits_of(machine) | self._time_limits(listed, steps),
            services=any(step.verifier.mode == "live" or step.verifier.collect for step in steps),
            content=digest_of(entries_as_they_are(self._top, self._top)),
            folder=self._top,
            steps=steps,
            uploaded=self._uploaded(),
            in_process=self._own.in_process,
            workdir=machine.workdir,
            healthcheck=machine.healthcheck,
            solution_variables=machines.without_host_variables(row, settings.solution.env),
            strategy=settings.multi_step_reward_strategy,
        )

    def _agent_of(self, steps: list[StepSettings]) -> tuple[str | None, tuple[str, ...]]:
        agent = self._settings.agent
        each_step = {
            (
                step.agent.user or agent.user,
                machines.hosts_of(self._row, self._machine, agent, step.agent),
            )
            for step in steps
        }
        if len(each_step) > 1:
            raise self._row.error("steps.agent", "not supported: a user or network for one step")
        return each_step.pop()

    def _image(self, user: str | None) -> ImageRecipe | None:
        if self._own.any_image:
            if ((self._context / "Dockerfile").exists() and not self._own.files) or user:
                raise self._row.error("metadata.envserver.any_image", "takes no Dockerfile or user")
            return None
        if image := machines.image_of(self._row, self._machine, self._context, user):
            return image
        raise self._row.error("environment", "needs environment/Dockerfile, or a docker_image")

    def _uploaded(self) -> Path | None:
        if self._own.files is None:
            is_uploaded = self._context.is_dir() and not (self._context / "Dockerfile").exists()
            return self._checked(self._context, follow=False) if is_uploaded else None
        if not self._own.any_image:
            raise self._row.error("metadata.envserver.files", "needs any_image = true")
        folder = self._context / self._own.files
        # git keeps no empty folder.
        return self._checked(folder, follow=False) if folder.is_dir() else None

    def _time_limits(self, listed: list[StepSettings], steps: list[Step]) -> dict[str, float]:
        agents = [each.agent.timeout_sec or self._settings.agent.timeout_sec for each in listed]
        command_s = max(each or DEFAULT_COMMAND_S for each in agents)
        # A verifier that gives no reward is run once more, after the solutions.
        graders_s = 2 * max(_longest_s(step.verifier) for step in steps)
        solutions_s = len(steps) * (command_s + SETUP_S)
        limits = {"command_s": command_s, "grading_s": graders_s + solutions_s}
        if all(agents):
            between_s = sum(step.verifier.timeout_s for step in steps[:-1])
            limits["episode_s"] = sum(filter(None, agents)) + between_s
        return limits

    def _step(self, step: StepSettings, user: str | None, hosts: tuple[str, ...]) -> Step:
        folder = self._top / "steps" / step.name if self._settings.steps else self._top
        solution = folder / "solution"
        has_files = folder != self._top and (folder / "workdir").is_dir()
        return Step(
            name=step.name,
            instruction=self._instruction(folder / "instruction.md", step),
            verifier=self._verifier(step, folder, user, hosts),
            solution=self._checked(solution) if (solution / "solve.sh").exists() else None,
            files=self._checked(folder / "workdir", follow=False) if has_files else None,
            healthcheck=step.healthcheck,
            min_reward=step.min_reward,
        )

    def _instruction(self, file: Path, step: StepSettings) -> str:
        parts = [_CANARY.sub("", read_text(self._top, file)).strip()]
        if not parts[0]:
            raise FolderError(file, "is empty")
        if self._machine.skills_dir:
            parts.append(f"Skills that may help are in {self._machine.skills_dir}.")
        if len(steps := self._settings.steps) > 1:
            number = [each.name for each in steps].index(step.name) + 1
            parts.append(
                f"This is step {number} of {len(steps)}. Submit your work to finish this step."
            )
        return "\n\n".join(parts)

    def _verifier(
        self, step: StepSettings, folder: Path, agent: str | None, agents_hosts: tuple[str, ...]
    ) -> Verifier:
        row, whole = self._row, self._settings.verifier
        changes = {name: getattr(step.verifier, name) for name in step.verifier.model_fields_set}
        changes |= {
            "env": whole.env | step.verifier.env,
            "collect": whole.collect + step.verifier.collect,
        }
        settings = whole.model_copy(update=changes)
        is_separate = self._is_separate(step.verifier, whole)
        machine = (settings.environment if is_separate else None) or self._machine
        artifacts = (*self._settings.artifacts, *step.artifacts)
        services = {each.service for each in artifacts} | {c.service for c in settings.collect}
        for service in services - {"main"}:
            raise row.error("service", f"not supported: the container {service!r}")
        if any(".." in Path(each.source).parts or not each.source.strip("/") for each in artifacts):
            raise row.error("artifacts", "a path may not have `..`, or be /")
        if any((each.user or agent or "root") != (agent or "root") for each in settings.collect):
            raise row.error("verifier.collect", "not supported: another user than the agent's")

        own_image = self._own_image(step, folder, settings.user) if is_separate else None
        tests = () if own_image else self._tests(folder)
        image = own_image or self._image(settings.user)
        if image and is_separate:
            image = machines.with_room_for(image, [each.source for each in artifacts])
        sandbox = Task(
            id=row.id,
            prompt="",
            image=image,
            allowed_hosts=machines.hosts_of(row, machine, whole, step.verifier),
            variables=machines.expanded(row, "environment", machine.env)
            | machines.expanded(row, "verifier", settings.env),
            limits=machines.limits_of(machine),
        )
        mode: Mode = (
            "separate" if is_separate else "live" if self._needs_services(tests) else "fork"
        )
        if mode == "live" and (settings.user, sandbox.allowed_hosts) != (agent, agents_hosts):
            raise row.error(
                "verifier",
                "not supported: tests beside the agent's services, with another user or network. "
                "If they need none, set services = false in [metadata.envserver]",
            )
        return Verifier(mode, sandbox, tests, settings.timeout_sec, (*settings.collect,), artifacts)

    def _is_separate(self, *nearest_first: VerifierSettings) -> bool:
        for each in nearest_first:
            if each.environment and each.environment_mode == "shared":
                raise self._row.error("verifier.environment", 'needs environment_mode = "separate"')
            if each.environment or each.environment_mode:
                return each.environment_mode != "shared"
        return False

    def _own_image(self, step: StepSettings, folder: Path, user: str | None) -> ImageRecipe | None:
        levels = ((step.verifier, folder), (self._settings.verifier, self._top))
        for settings, place in levels[0 if self._settings.steps else 1 :]:
            machine = settings.environment or Machine()
            machines.refuse_unsupported(self._row, "verifier.environment", machine, place / "tests")
            if image := machines.image_of(self._row, machine, place / "tests", user):
                return image
        return None

    def _tests(self, folder: Path) -> tuple[Path, ...]:
        places = dict.fromkeys((self._top / "tests", folder / "tests"))
        tests = tuple(place for place in places if place.is_dir())
        if "test.sh" not in [entry.path for entry in entries_in(self._top, tests)]:
            raise FolderError(folder / "tests" / "test.sh", "is missing")
        return tests

    def _needs_services(self, tests: tuple[Path, ...]) -> bool:
        if self._own.services is not None:
            return self._own.services
        entries = entries_in(self._top, tests)
        code = (entry.content or b"" for entry in entries if entry.path.endswith((".py", ".sh")))
        return any(map(USES_A_SERVICE.search, code))

    def _checked(self, folder: Path, *, follow: bool = True) -> Path:
        """What cannot be read is found now, and not in an episode."""
        top = self._top
        list(entries_in(top, [folder]) if follow else entries_as_they_are(top, folder))
        return folder
