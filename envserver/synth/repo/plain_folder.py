"""Reads a repository's folder. Nothing in it is run, and no link is followed."""

import os
import stat
from collections.abc import Callable, Collection
from pathlib import Path

from pathspec import GitIgnoreSpec

from envserver.synth.trees import File, Tree, check_paths
from envserver_protocol.errors import EnvserverError

MIB = 1024 * 1024
MOST_BYTES = 64 * MIB
# They hold history, or earlier forms of the code.
LEFT_OUT = (
    *(".git", ".hg", ".svn", ".jj", "__pycache__", "*.pyc", "*.orig", "*~", "/build/", "/dist/"),
    *(".venv", ".tox", ".nox", ".*_cache", ".env"),
)


def read_project(top: Path, elsewhere: Collection[Path]) -> Tree:
    """Without what its .gitignore names, and the folders in `elsewhere`."""
    ignore_file = top / ".gitignore"
    is_plain = ignore_file.is_file() and not ignore_file.is_symlink()
    try:
        rules = ignore_file.read_text(errors="replace").splitlines() if is_plain else []
        ignored = GitIgnoreSpec.from_lines([*rules, *LEFT_OUT])
    except (OSError, ValueError) as error:
        raise EnvserverError(f"{ignore_file} cannot be used: {error}.") from error
    tree = read_files(
        top, lambda path: top / path not in elsewhere and not ignored.match_file(path), MOST_BYTES
    )
    check_paths(tree)
    return tree


def read_files(top: Path, is_wanted: Callable[[str], bool], most_bytes: int) -> Tree:
    """Its regular files. `is_wanted` is asked about folders too, with a closing slash."""
    tree, size = {}, 0
    try:
        for folder, inside, files in os.walk(top, onerror=_raise):
            here = Path(folder).relative_to(top)
            inside[:] = [name for name in inside if is_wanted(f"{here / name}/")]
            for path in filter(is_wanted, (str(here / name) for name in files)):
                if not stat.S_ISREG((status := (top / path).lstat()).st_mode):
                    continue
                if (size := size + status.st_size) > most_bytes:
                    raise EnvserverError(f"{top} is larger than {most_bytes // MIB} MiB.")
                tree[path] = File((top / path).read_bytes(), bool(status.st_mode & stat.S_IXUSR))
    except OSError as error:
        raise EnvserverError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return tree


def _raise(error: OSError) -> None:
    raise error
