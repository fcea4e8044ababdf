"""Searches a starting sandbox for a task's solution, its tests and its answer."""

import contextlib
import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from envserver.sandbox import Sandbox, SandboxError

SEARCH_S = 600
LARGEST_OUTPUT = 1024 * 1024
SHORTEST_LINE, LONGEST_LINE, MOST_LINES = 8, 400, 40
SHARE_OF_LINES = 0.8
# In characters. A system has so much text that it holds many a short program by chance.
FEWEST, FEWEST_IN_SYSTEM = 12, 120
SYSTEM = ("/usr/", "/lib", "/bin/", "/sbin/", "/var/lib/", "/var/cache/", "/opt/envserver/")

_PLACES_IN_AN_IMAGE = """
for each in /* /.[!.]*; do
    case $each in /proc | /sys | /dev) ;; *) [ -L "$each" ] || set -- "$@" "$each" ;; esac
done
"""
# The rest is the host's, and the same for every task.
_PLACES_BY_DEFAULT = 'set -- "$PWD" "$HOME" "${TMPDIR:-/tmp}"\n'
_FIND_LINES = """
sought=${TMPDIR:-/tmp}/lines-sought; cat >"$sought"
grep -raoF -f "$sought" -- "$@" | grep -avF "$sought:" | sort -u
find "$@" -name .git -prune | while read -r history; do
    git -c 'safe.directory=*' --git-dir="$history" cat-file --batch-all-objects --batch |
        grep -aoF -f "$sought" | sort -u | while read -r line; do
            printf '%s:%s\\n' "$history" "$line"
        done
done
rm "$sought"
"""
_FIND_COPIES = """
for size in $(cat); do find "$@" -type f -size "${size}c" -exec sha256sum {} +; done
"""


@dataclass(frozen=True)
class Leak:
    subject: str
    path: str


async def find_leaks(
    sandbox: Sandbox,
    prompt: str,
    giveaways: Mapping[str, str],
    outputs: Mapping[str, str],
    *,
    has_image: bool,
) -> list[Leak]:
    """`outputs` are the files that the reference wrote. What the prompt names is given openly."""
    places = _PLACES_IN_AN_IMAGE if has_image else _PLACES_BY_DEFAULT
    leaks = await _find_lines(sandbox, places, prompt, giveaways)
    leaks += await _find_copies(sandbox, places, outputs)
    named = paths_named_in(prompt, sandbox.workdir)
    return list({leak.path: leak for leak in leaks if leak.path not in named}.values())


def paths_named_in(prompt: str, workdir: str) -> set[str]:
    """Each word, as if it were one."""
    words = (word.rstrip(".") for word in re.findall(r"[\w./+@~-]+", prompt))
    return {posixpath.normpath(posixpath.join(workdir, word)) for word in words}


async def read_named_files(sandbox: Sandbox, prompt: str) -> dict[str, str]:
    """The texts outside the working directory, which the journal does not follow."""
    texts = {}
    for path in sorted(paths_named_in(prompt, sandbox.workdir)):
        if not path.startswith(f"{sandbox.workdir}/"):
            with contextlib.suppress(OSError, UnicodeDecodeError, SandboxError):
                texts[path] = (await sandbox.read_file(path, max_bytes=LARGEST_OUTPUT)).decode()
    return texts


async def _find_lines(
    sandbox: Sandbox, places: str, prompt: str, giveaways: Mapping[str, str]
) -> list[Leak]:
    telling = {subject: _telling_lines(text, prompt) for subject, text in giveaways.items()}
    telling = {subject: lines for subject, lines in telling.items() if _length(lines) >= FEWEST}
    if not (sought := set[str]().union(*telling.values())):
        return []
    found = defaultdict(set)
    for hit in await _search(sandbox, places + _FIND_LINES, "\n".join(sought) + "\n"):
        # A path and a line may both have colons.
        for colon in re.finditer(":", hit):
            if hit[colon.end() :] in sought:
                found[hit[: colon.start()]].add(hit[colon.end() :])
    return [
        Leak(subject, path)
        for subject, lines in telling.items()
        for path, there in found.items()
        if len(there & lines) >= SHARE_OF_LINES * len(lines)
        and (_length(lines) >= FEWEST_IN_SYSTEM or not path.startswith(SYSTEM))
    ]


async def _find_copies(sandbox: Sandbox, places: str, outputs: Mapping[str, str]) -> list[Leak]:
    by_hash, sizes = {}, set()
    for name, text in outputs.items():
        if len(text.strip()) > 1:
            for form in {text.encode(), text.strip().encode(), text.strip().encode() + b"\n"}:
                by_hash[hashlib.sha256(form).hexdigest()] = name
                sizes.add(str(len(form)))
    hits = await _search(sandbox, places + _FIND_COPIES, " ".join(sizes)) if sizes else []
    own_paths = {posixpath.join(sandbox.workdir, name) for name in outputs}
    return [
        Leak(f"the answer, {by_hash[digest]},", path)
        for digest, _, path in (hit.partition("  ") for hit in hits)
        if digest in by_hash and path not in own_paths and not path.startswith(SYSTEM)
    ]


async def _search(sandbox: Sandbox, script: str, sought: str) -> list[str]:
    stdin = sought.encode(errors="replace")
    result = await sandbox.run(
        ["sh", "-c", script], stdin=stdin, env={"LC_ALL": "C"}, timeout_s=SEARCH_S
    )
    return result.stdout.decode(errors="replace").split("\n")


def _telling_lines(text: str, prompt: str) -> set[str]:
    """The longest that the model is not shown anyway. grep reports none that is within another."""
    lines = {line.strip()[:LONGEST_LINE].strip() for line in text.splitlines() if "\0" not in line}
    telling = [line for line in lines if len(line) >= SHORTEST_LINE and line not in prompt]
    longest = sorted(telling, key=lambda line: (-len(line), line))[:MOST_LINES]
    return {line for at, line in enumerate(longest) if not any(line in o for o in longest[:at])}


def _length(lines: set[str]) -> int:
    return sum(map(len, lines))
