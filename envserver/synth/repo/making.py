"""Goes through a repository's candidates until enough have become tasks."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from envserver.rollout.pool import map_concurrently
from envserver.synth.folders import slug_of
from envserver.synth.repo.candidates import Candidate
from envserver.synth.repo.history import History
from envserver.synth.repo.mutations import mutants
from envserver.synth.repo.plain_folder import read_project
from envserver.synth.repo.suite import Report, Suite, first_report
from envserver.synth.repo.tasks import task_of
from envserver.synth.workshop import RejectedError, Workshop
from envserver_protocol.errors import EnvserverError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    path: Path
    suite: Suite
    count: int
    commits: int
    """How many of the newest are looked at."""
    mutations: bool
    seed: int


async def make_repairs(workshop: Workshop, order: Order) -> None:
    async with workshop.sandbox() as sandbox:
        if (await sandbox.run("command -v git && command -v python3")).exit_code:
            raise EnvserverError("The sandbox needs git and python3. Give an --image with both.")
        history, head = None, None
        if _has_history(order.path):
            history = History(sandbox, order.path)
            await history.copy_in()
            tree = await history.tree_at(head := await history.head())
        else:
            tree = read_project(order.path, [workshop.collection.folder, workshop.manager.data])
        if not tree:
            raise EnvserverError(f"{order.path} has no files.")
        usual = await first_report(workshop, order.suite, tree)
        changed = mutants(tree, order.suite.protects, order.seed) if order.mutations else iter(())
        async with contextlib.aclosing(_candidates(order, history, changed)) as candidates:
            maker = _Maker(workshop, order, usual, head, candidates)
            # Each goes on until it has one task, so that there are never too many.
            await map_concurrently(
                maker.make_one, range(order.count), workshop.manager.services.graders.cpus
            )


def _has_history(top: Path) -> bool:
    if (top / "HEAD").is_file() and (top / "objects").is_dir() and (top / "refs").is_dir():
        raise EnvserverError(f"{top} is a bare repository. Give a clone of it.")
    is_own = (top / ".git").is_dir() and not (top / ".git").is_symlink()
    if not is_own and (top / ".git").exists():
        logger.warning("The history of %s lies elsewhere, so only its files are used.", top)
    return is_own


async def _candidates(
    order: Order, history: History | None, changed: Iterator[Candidate]
) -> AsyncGenerator[Candidate]:
    if history:
        async for candidate in history.fixes(order.commits, order.suite.protects):
            yield candidate
    for candidate in changed:
        yield candidate


class _Maker:
    def __init__(
        self,
        workshop: Workshop,
        order: Order,
        usual: Report,
        head: str | None,
        candidates: AsyncIterator[Candidate],
    ) -> None:
        self._workshop = workshop
        self._order = order
        self._usual = usual
        self._origin = {"made_by": "synth repo", "repository": order.path.name, "head": head}
        self._candidates = candidates
        self._taking = asyncio.Lock()

    async def make_one(self, _number: int) -> None:
        while True:
            async with self._taking:
                candidate = await anext(self._candidates, None)
            if candidate is None or await self._try(candidate):
                return

    async def _try(self, candidate: Candidate) -> bool:
        workshop, suite = self._workshop, self._order.suite
        # The agent may see the name, so it says nothing of the change.
        name = f"{slug_of(self._order.path.name)}-{candidate.digest[:10]}"
        if workshop.collection.has_tried(name):
            return False
        provenance = {**self._origin, **candidate.provenance, "test_command": suite.command}
        try:
            task = await task_of(workshop, suite, name, candidate, self._usual)
        except RejectedError as error:
            workshop.collection.reject(name, str(error), provenance)
            return False
        task = replace(task, provenance=provenance)
        try:
            workshop.accept(await workshop.audited(task))
        except RejectedError as error:
            workshop.reject(task, error)
            return False
        return True
