"""Copies a user's files into a Space, without what must never be published."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from pathspec import GitIgnoreSpec

from envserver.sandbox.images.wheels import has_credentials
from envserver_hub.archives import contents_of
from envserver_hub.errors import PushError

MARK = ".envserver-space"
# Hidden files are where tools keep their settings and keys: .env, .git, .netrc, .ssh and the rest.
LEFT_OUT = (
    ".*",
    "*.env",
    "env.local",
    "*.pem",
    "*.key",
    "id_rsa*",
    "id_ecdsa*",
    "id_ed25519*",
    "pip.conf",
)
NAMED_LIKE_A_SECRET = re.compile(
    r"(?<![a-z])(token|secret|credential|password|api.?key|service.account)s?(?![a-z])"
)
GENERATED = ("__pycache__", "*.pyc", "*.egg-info", "node_modules")
HUB_TOKEN = re.compile(rb"\bhf_[A-Za-z0-9]{30,}")
# Not looked for in tasks, which may be about such keys.
OTHER_KEY = re.compile(
    rb"\b(gh[pousr]_\w{30}|github_pat_\w{30}|glpat-[\w-]{20}|sk-[\w-]{32}|AKIA[A-Z0-9]{16}\b)"
    rb"|-----BEGIN [A-Z ]*PRIVATE KEY-----"
)
# A shorter secret would be found in innocent files.
SHORTEST_SECRET = 8


def copy_folder(
    folder: Path, copy: Path, private: Sequence[Path], report: Callable[[str], None]
) -> None:
    left_out, rules = [], folder / ".gitignore"
    lines = rules.read_text("utf-8-sig", errors="replace").splitlines() if rules.is_file() else []
    ignored = GitIgnoreSpec.from_lines(lines)
    for path, is_wanted in _walk(folder, folder, private):
        if is_wanted and not ignored.match_file(path.relative_to(folder)):
            copy_file(path, copy / path.relative_to(folder))
        elif not any(fnmatch(path.name, pattern) for pattern in GENERATED):
            left_out.append(str(path.relative_to(folder)))
    if left_out:
        report(f"Left out of the Space: {', '.join(left_out[:20])}.")


def copy_file(file: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, copy)
    copy.chmod(0o755 if is_executable(file) else 0o644)


def is_executable(path: Path) -> bool:
    return path.is_file() and bool(path.stat().st_mode & stat.S_IXUSR)


def refuse_secrets(space: Path, secrets: Sequence[str], written_by_hand: Path) -> None:
    """Raises PushError. More is looked for below `written_by_hand`."""
    wanted = [secret.encode() for secret in secrets if len(secret) >= SHORTEST_SECRET]
    for file in filter(Path.is_file, space.rglob("*")):
        # Other people's packages have made-up tokens in their tests.
        patterns = [] if file.suffix == ".whl" else [HUB_TOKEN]
        is_by_hand = file.is_relative_to(written_by_hand) and file.suffix != ".whl"
        patterns += [OTHER_KEY] if is_by_hand else []
        if _holds(file, wanted, patterns) or (is_by_hand and _has_package_log_in(file)):
            raise PushError(
                f"{file.relative_to(space)} holds a token or a secret, so nothing was published. "
                "Read it from a variable instead, and set that with --secret."
            )


def _holds(file: Path, secrets: Sequence[bytes], patterns: Sequence[re.Pattern[bytes]]) -> bool:
    with file.open("rb") as opened:
        return any(
            any(secret in content for secret in secrets)
            or any(pattern.search(content) for pattern in patterns)
            for content in contents_of(opened, file.name)
        )


def _has_package_log_in(file: Path) -> bool:
    patterns = ("*requirements*.txt", "*.lock", "pyproject.toml", "openenv.yaml")
    lists_packages = any(fnmatch(file.name, pattern) for pattern in patterns)
    return lists_packages and has_credentials(file.read_text(errors="replace"))


def _walk(folder: Path, top: Path, private: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    for path in sorted(folder.iterdir()):
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(top) or _is_private(real, top, private):
            yield path, False
        elif path.is_dir() and not path.is_symlink():
            yield from _walk(path, top, private)
        else:
            yield path, path.is_file() and not _has_private_name(path.name)


def _is_private(path: Path, top: Path, private: Sequence[Path]) -> bool:
    places = [each for each in (path, *path.parents) if each != top and each.is_relative_to(top)]
    return any(
        place in private
        or _has_private_name(place.name)
        or (place / "pyvenv.cfg").exists()
        or (place / MARK).exists()
        or ((place / "journal").is_dir() and (place / "blobs").is_dir())  # some data folder
        or ((place / "records").is_dir() and (place / "format.json").exists())  # some lake
        for place in places
    )


def _has_private_name(name: str) -> bool:
    if NAMED_LIKE_A_SECRET.search(name.lower()) and not name.endswith(".py"):
        return True
    return any(fnmatch(name.lower(), pattern) for pattern in (*LEFT_OUT, *GENERATED))
