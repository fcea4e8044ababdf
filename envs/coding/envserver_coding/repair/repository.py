"""Makes a repository of one commit in a sandbox, and takes a patch out of one."""

import asyncio

from envserver import Sandbox, SetupError
from envserver.toolkit import run_within
from envserver_coding.answers import UnusableSubmissionError
from envserver_coding.archives import UnpackError, pack, unpack
from envserver_coding.repair.sources import SourceError, files_of_commit, files_of_folder
from envserver_coding.repair.task import RepairTask

GIT_S = 600
MOST_PATCH_BYTES = 16 * 1024 * 1024

# SWE-bench's images have one commit on top of the base, with what their set-up changed.
_REBUILD = """
set -e
command -v git >/dev/null || { echo 'The sandbox has no git.'; exit 1; }
[ -n "$(ls -A)" ] || { echo "$PWD is empty."; exit 1; }
kept=$(mktemp)
if [ -e .git ]; then
    if base=$(git rev-parse -q --verify "$COMMIT^{commit}"); then
        git rev-list -n 2 HEAD | grep -qx "$base" || git reset -q --hard "$base"
    fi
    git ls-files -z --cached --ignored --exclude-standard >"$kept"
fi
find . -name .git -prune -exec rm -rf {} +
git init -q .
git config user.name agent; git config user.email agent@sandbox; git config gc.auto 0
mkdir -p .git/info; printf '%s\\n' __pycache__ .pytest_cache >>.git/info/exclude
git add -A $ALSO_IGNORED
GIT_LITERAL_PATHSPECS=1 xargs -0 -r git add -f -- <"$kept" || :
rm "$kept"
git commit -q --no-verify -m 'Start of the task'
git rev-parse 'HEAD^{tree}'
"""
# By an index of its own, so that it does not matter what the agent has staged or committed.
_DIFF = """
GIT_INDEX_FILE=$(mktemp -d)/index; export GIT_INDEX_FILE
git read-tree "$0" || exit
git add -A --ignore-errors
git diff-index --cached --patch --binary --ignore-submodules "$0"
"""
_FIXED_DATES = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2000-01-01T00:00:00Z")


async def lay_out(sandbox: Sandbox, task: RepairTask) -> str:
    """Gives the id of the commit's tree. Raises SetupError."""
    if task.repository is not None:
        try:
            await unpack(sandbox, await asyncio.to_thread(_archive_of, task), sandbox.workdir)
        except (SourceError, UnpackError) as error:
            raise SetupError(f"The repository could not be copied. {error}") from error
    variables = {"COMMIT": task.commit or "", "ALSO_IGNORED": "-f" if task.repository else ""}
    built = await sandbox.run(["sh", "-c", _REBUILD], env=variables | _FIXED_DATES, timeout_s=GIT_S)
    if built.exit_code:
        raise SetupError(f"The repository could not be set up. {built.text[-300:].strip()}")
    return built.stdout.decode().split()[-1]


async def patch_since(sandbox: Sandbox, tree: str) -> bytes:
    """The agent can make this say anything, which gains it nothing: any patch may be submitted."""
    taken = await run_within(sandbox, ["sh", "-c", _DIFF, tree], GIT_S, max_bytes=MOST_PATCH_BYTES)
    if taken.output_exceeded:
        raise UnusableSubmissionError(f"The patch is larger than {MOST_PATCH_BYTES} bytes.")
    if taken.result.exit_code or taken.timed_out:
        raise UnusableSubmissionError("The patch could not be read: git or .git is broken.")
    return taken.output


def _archive_of(task: RepairTask) -> bytes:
    assert task.repository is not None
    if task.commit is None:
        return pack(files_of_folder(task.repository))
    return pack(files_of_commit(task.repository, task.commit))
