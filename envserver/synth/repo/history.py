"""Reads a git repository from a copy in a sandbox, since its settings can name programs to run."""

import io
import logging
import re
import tarfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from envserver.sandbox import Sandbox
from envserver.synth.repo.candidates import Candidate
from envserver.synth.repo.plain_folder import MIB, MOST_BYTES, read_files
from envserver.synth.trees import File, Tree, check_paths, copy_into, text_file
from envserver_protocol.errors import EnvserverError

GIT_S = 600
MOST_HISTORY_BYTES = 512 * MIB
NEEDED = ("HEAD", "config", "objects", "refs", "reftable", "packed-refs", "shallow")
# So that an archive has every file, as it was committed.
AS_COMMITTED = "* -export-ignore -export-subst -filter -ident -text -working-tree-encoding\n"

logger = logging.getLogger(__name__)


class History:
    def __init__(self, sandbox: Sandbox, top: Path) -> None:
        self._sandbox = sandbox
        self._top = top

    async def copy_in(self) -> None:
        files = read_files(
            self._top / ".git", lambda path: path.split("/")[0] in NEEDED, MOST_HISTORY_BYTES
        )
        files["info/attributes"] = text_file(AS_COMMITTED)
        await copy_into(self._sandbox, files, "history")
        await self._sandbox.run(["mkdir", "-p", "history/refs", "history/objects"])

    async def head(self) -> str:
        if not await self._git("rev-list", "--all", "--max-count=1"):
            raise EnvserverError(f"{self._top} has no commits. Commit its files first.")
        return (await self._git("rev-parse", "--verify", "HEAD^{commit}")).strip()

    async def tree_at(self, commit: str) -> Tree:
        """Without links and submodules."""
        await self._git("archive", "--format=tar", "--output=tree.tar", commit)
        try:
            packed = await self._sandbox.read_file("tree.tar", max_bytes=MOST_BYTES)
            with tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as archive:
                tree = {
                    member.name: File(content.read(), bool(member.mode & 0o100))
                    for member in archive
                    if member.type == tarfile.REGTYPE and (content := archive.extractfile(member))
                }
        except (OSError, tarfile.TarError) as error:
            raise EnvserverError(f"Cannot read {commit[:12]} of {self._top}: {error}.") from error
        check_paths(tree)
        return tree

    async def fixes(
        self, most: int, is_protected: Callable[[str], bool]
    ) -> AsyncIterator[Candidate]:
        """Of the newest commits. Each is undone in the source, and kept in the tests."""
        listed = await self._git(
            "rev-list", "--parents", "--min-parents=1", "--no-merges", f"--max-count={most}", "HEAD"
        )
        for commit, parent in re.findall(r"^([0-9a-f]+) ([0-9a-f]+)$", listed, re.MULTILINE):
            try:
                before, after = await self.tree_at(parent), await self.tree_at(commit)
                broken = {path: file for path, file in before.items() if not is_protected(path)}
                broken |= {path: file for path, file in after.items() if is_protected(path)}
                check_paths(broken)
            except EnvserverError as error:
                logger.warning("The commit %s is passed over. %s", commit[:12], error)
                continue
            if broken != after:
                yield Candidate(broken, after, {"kind": "commit", "commit": commit})

    async def _git(self, *arguments: str) -> str:
        result = await self._sandbox.run(["git", "--git-dir=history", *arguments], timeout_s=GIT_S)
        if result.exit_code:
            raise EnvserverError(f"git cannot read {self._top}: {result.text[-300:].strip()}")
        return result.stdout.decode(errors="replace")
