"""Has a model write tasks, and repair each from what the audit finds."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from envserver.llm.endpoint import Endpoint
from envserver.llm.errors import PassingError, RefusedConversationError
from envserver.synth.agent.author import Author
from envserver.synth.agent.briefs import Brief, transcript_of
from envserver.synth.agent.judge import WRITERS_KEY, Judge
from envserver.synth.agent.trials import try_draft
from envserver.synth.folders import NewTask
from envserver.synth.workshop import RejectedError, Workshop
from envserver_protocol.errors import EnvserverError


@dataclass(frozen=True)
class Commission:
    briefs: Sequence[Brief]
    """One for each task to write."""
    endpoint: Endpoint
    request: Mapping[str, object]
    packages: tuple[str, ...]
    repairs: int
    judge: Judge | None


async def write_tasks(workshop: Workshop, commission: Commission) -> None:
    """One after another, so that each can be asked to differ from those before."""
    async with workshop.sandbox(commission.packages):  # a wrong --package is not the model's fault
        pass
    try:
        for brief in commission.briefs:
            if task := await _sound_task(workshop, commission, brief):
                await _rate_and_accept(workshop, commission.judge, task)
    finally:
        await commission.endpoint.close()


async def _sound_task(workshop: Workshop, commission: Commission, brief: Brief) -> NewTask | None:
    """If there is none, the last draft has gone to the list for review."""
    endpoint, request, packages = commission.endpoint, commission.request, commission.packages
    author = Author(endpoint, request, brief, packages, workshop.collection.names)
    findings: list[str] = []
    writer = {"made_by": "synth agent", "policy": endpoint.address, "model": request["model"]}
    provenance = {**writer, **brief.provenance, "findings": findings}
    task = None
    for _ in range(1 + commission.repairs):
        try:
            task = (await author.write()).as_task(packages, provenance)
            return await workshop.audited(task, first=try_draft)
        except RejectedError as error:
            rejection = error
            findings.append(str(error))
            author.tell(_with_evidence(workshop, error))
        except (RefusedConversationError, PassingError) as error:
            rejection = RejectedError(f"The model gave no reply. {error}")
            break
    if task is None:
        workshop.collection.reject(f"unwritten-{secrets.token_hex(5)}", str(rejection), provenance)
    else:
        workshop.reject(task, rejection)
    return None


def _with_evidence(workshop: Workshop, error: RejectedError) -> str:
    if error.trajectory_id is None:
        return str(error)
    journal = workshop.manager.journal
    transcript = transcript_of(journal, journal.read(error.trajectory_id))
    return f"{error} This episode shows it.\n\n{transcript}"


async def _rate_and_accept(workshop: Workshop, judge: Judge | None, task: NewTask) -> None:
    """A sound task has been paid for, so it is kept even if the judge fails or is interrupted."""
    try:
        if judge is not None:
            task = await judge.rated(workshop, task)
    except EnvserverError as error:
        cause = str(error).replace(WRITERS_KEY, judge.key_variable) if judge else error
        raise EnvserverError(f"{task.name} is kept, but the judge failed. {cause}") from error
    finally:
        workshop.accept(task)
