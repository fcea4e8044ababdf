"""Turns an address into an environment that is ready to be played."""

import hashlib
import io
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path

from envserver.environment.base import Environment
from envserver.environment.errors import DefinitionError
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.limits import Limits
from envserver.sandbox.calls import PythonProgram
from envserver.tasks.choice import TaskChoice
from envserver.wrappers.address import Address
from envserver.wrappers.environment import Wrapped, methods_for
from envserver.wrappers.host import Host
from envserver.wrappers.play import Engine
from envserver.wrappers.requirements import requirements_of
from envserver.wrappers.source import Source, find_source
from envserver.wrappers.survey import Survey, survey_of
from envserver.wrappers.tasks import WrappedTask, parse_row, seed_tasks

INSIDE = Path(__file__).with_name("inside")


class LoadedWrapper(LoadedEnvironment):
    def __init__(self, text: str, choice: TaskChoice | None, host: Host) -> None:
        self.address = address = Address.parse(text)
        rows = choice.through_list().open({}) if choice else None
        tasks = list(rows.load(parse_row)) if rows else seed_tasks(address.seeds)
        if rows and not tasks:
            raise DefinitionError(" ".join(list(rows.left_out.values())[:10]))
        private = [host.data, *([Path(rows.path)] if rows else [])]
        self.source = find_source(address, [each.expanduser().resolve() for each in private])
        packages, self._base = requirements_of(address, self.source)
        program = PythonProgram(INSIDE, "main", data=_archive_of(address, self.source))
        starts = {task.id: task.start for task in tasks}
        survey = survey_of(address, program, (packages, self._base), starts, host)
        previews: Sequence[str | None] = survey.previews or [None] * len(tasks)
        members = {
            "__doc__": f"{address.head}, run unchanged in a sandbox.",
            "__module__": Wrapped.__module__,
            "version": _version_of(address, self.source),
            "splits": list(dict.fromkeys([*Environment.splits, *(each.split for each in tasks)])),
            "reward_range": address.reward_range,
            "sandbox_packages": packages,
            "answer_description": "It is not read. Only the actions count.",
            "_engine": Engine(program, survey.forks, survey.description.examples),
            "_max_steps": address.max_steps,
            "_must_end": _must_end(address, survey),
            "_tasks": {
                task.id: _completed(task, preview, address, survey)
                for task, preview in zip(tasks, previews, strict=True)
            },
            **methods_for(survey.description, observes=survey.previews is None),
        }
        super().__init__(address.name, type("Wrapped", (Wrapped,), members), choice)

    @property
    def base(self) -> Path:
        return self._base


def _must_end(address: Address, survey: Survey) -> bool:
    can_end = survey.trial.has_ended or address.max_steps or survey.description.time_limit
    return address.reward_range[0] < 0 or (survey.trial.has_lost and bool(can_end))


def _completed(
    task: WrappedTask, preview: str | None, address: Address, survey: Survey
) -> WrappedTask:
    rules = "Take one action at a time, and go on until the episode ends."
    if survey.description.speech is not None:
        rules = "Each of your replies is passed on as one action."
    if preview is None:
        rules += " Look at the first observation before you act."
    about = address.prompt or survey.description.text or f"The environment is {address.target}."
    paragraphs = [task.prompt] if task.prompt else [about, rules]
    paragraphs += [f"Observation:\n{preview}"] if preview else []
    # The server's budget must not cut it short, and has some room for invalid actions.
    steps = min(filter(None, [address.max_steps, survey.description.time_limit]), default=0)
    budget = steps + steps // 4
    return task.model_copy(
        update={
            "prompt": "\n\n".join(paragraphs),
            "preview": preview,
            "limits": {"steps": budget} if budget > Limits.model_fields["steps"].default else {},
        }
    )


def _archive_of(address: Address, source: Source) -> bytes:
    settings = address.model_dump(include={"kind", "target", "arguments", "action"})
    settings |= {"module": source.module, "project": source.project}
    files = {f"source/{name}": content for name, content in source.files.items()}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in {"settings.json": json.dumps(settings).encode(), **files}.items():
            # With no date, the same files give the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def _version_of(address: Address, source: Source) -> str:
    """Of its code and what else decides its rewards. A log in its folder does not count."""
    deciding = {"kind", "target", "arguments", "action", "reward_range", "max_steps"}
    code = sorted(item for item in source.files.items() if item[0].endswith(".py"))
    inputs = (address.model_dump(include=deciding), source.module, source.installed, code)
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
