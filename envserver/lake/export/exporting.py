"""Writes an export whole, with its manifest, or not at all."""

import contextlib
import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import get_args

from envserver.journal.records import FORMAT as JOURNAL_FORMAT
from envserver.lake.errors import LakeError
from envserver.lake.export import kinds, pairs
from envserver.lake.export.atif import write_atif
from envserver.lake.export.card import card_of
from envserver.lake.export.files import write_lines, write_parquet
from envserver.lake.export.source import Source
from envserver.lake.filters import condition_of
from envserver.lake.names import SINGLE_FILES, Kind
from envserver.lake.store.files import FORMAT as LAKE_FORMAT
from envserver.lake.store.rows import Row

FORMAT = 1
MANIFEST, CARD, ROWS, TRAJECTORIES = "manifest.json", "README.md", "train.parquet", "trajectories"
_WRITERS = {".jsonl": write_lines, ".parquet": write_parquet}
_ROWS: dict[str, Callable[[Source], Iterator[Row]]] = {
    "sft": kinds.sft,
    "dpo": pairs.dpo,
    "kto": kinds.kto,
    "recovery": kinds.recovery,
    "steps": kinds.steps,
    "distill": kinds.distill,
}
_DISTINCT = ("sft", "kto", "recovery")
_OTHER_FILES = (".arrow", ".csv", ".gz", ".json", ".tsv", ".txt", ".xlsx", ".zip")
_APPLIES_TO = {
    "by_turn": ("sft",),
    "best": ("sft",),
    "similarity": ("sft", "recovery"),
    "pairs": ("dpo",),
}
_NEEDS = {
    "sft": "a call or a message in an episode that passed, unless the filter sets another bar",
    "dpo": "two episodes of one task with different calls and rewards (forks, for those pairs)",
    "recovery": "an episode that passed after a step had failed",
    "distill": "an episode with a call or a message",
}


def export(source: Source, kind: str, out: Path) -> Row:
    """`out` is a folder, unless it ends like a file that rows can go into. Gives the manifest."""
    is_file = out.suffix in SINGLE_FILES
    if out.suffix.lower() in _OTHER_FILES:
        raise LakeError(f"No export is a {out.suffix} file. Give a folder, .parquet or .jsonl.")
    _require_sense(source, kind, is_file)
    folder = out.parent if is_file else out
    data = out.name if is_file else TRAJECTORIES if kind == "atif" else ROWS
    manifest_name = f"{out.name}.{MANIFEST}" if is_file else MANIFEST
    try:
        _require_safe_to_replace(out, folder / manifest_name)
        out.parent.mkdir(parents=True, exist_ok=True)
        beside = out if out.is_dir() else out.parent
        with tempfile.TemporaryDirectory(prefix=".export-", dir=beside) as name:
            draft = Path(name)
            if not (count := _write_data(source, kind, draft / data)):
                raise LakeError(_why_nothing(source, kind))
            manifest = _manifest(source, kind, draft / data, count)
            (draft / manifest_name).write_text(json.dumps(manifest, indent=2) + "\n")
            if not is_file:
                (draft / CARD).write_text(card_of(manifest), "utf-8")
                folder.mkdir(exist_ok=True)
                shutil.rmtree(folder / TRAJECTORIES, ignore_errors=True)
                (folder / ROWS).unlink(missing_ok=True)
            for each in draft.iterdir():
                each.replace(folder / each.name)
    except OSError as error:
        raise LakeError(f"Cannot write {out}: {error.strerror or error}.") from error
    return manifest


def _write_data(source: Source, kind: str, path: Path) -> int:
    if kind == "atif":
        path.mkdir()
        return write_atif(source, path)
    rows = _ROWS[kind](source)
    return _WRITERS[path.suffix](source.once_each(rows) if kind in _DISTINCT else rows, path)


def _require_sense(source: Source, kind: str, is_file: bool) -> None:
    if kind not in get_args(Kind):
        raise LakeError(f"There is no export {kind!r}. Choose from: {', '.join(get_args(Kind))}.")
    if kind == "atif" and is_file:
        raise LakeError("`atif` writes a file for each episode. Give a folder.")
    for option in source.options.model_dump(exclude_defaults=True).keys() & _APPLIES_TO.keys():
        if kind not in _APPLIES_TO[option]:
            raise LakeError(f"`{option}` applies only to {' and '.join(_APPLIES_TO[option])}.")


def _require_safe_to_replace(out: Path, manifest: Path) -> None:
    if not out.exists() or (out.is_dir() and not any(out.glob("[!.]*"))):
        return
    with contextlib.suppress(OSError, ValueError, TypeError):
        if "lake_format" in json.loads(manifest.read_bytes()):
            return
    raise LakeError(f"{out} exists, and is no earlier export. Choose another path.")


def _why_nothing(source: Source, kind: str) -> str:
    (counts,) = source.tables.rows(
        f"SELECT count(*) AS stored, count(*) FILTER ({condition_of(source.wanted)}) AS matching, "
        f"count(*) FILTER ({source.condition}) AS usable FROM episodes"
    )
    stored, matching, usable = counts.values()
    why = [f"Nothing is exported. Of {stored} episodes, {matching} match the filter."]
    if usable < matching:
        why.append(
            f"{matching - usable} of those are held back: test splits (--include-test), and the "
            "labels check, replay_of and superseded (--label NAME)."
        )
    if source.unreadable:
        why.append(f"{source.unreadable} cannot be read.")
    elif usable:
        why.append(f"`{kind}` needs {_NEEDS.get(kind, 'a scored episode with a step')}.")
    return " ".join(why)


def _manifest(source: Source, kind: str, data: Path, rows: int) -> Row:
    return {
        "format": FORMAT,
        "kind": kind,
        "data": data.name,
        "sha256": _hash_of(data) if data.is_file() else None,
        "rows": rows,
        "unreadable_episodes": source.unreadable,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "envserver": version("envserver"),
        "lake_format": LAKE_FORMAT,
        "journal_format": JOURNAL_FORMAT,
        "environments": {name: sorted(each) for name, each in sorted(source.versions.items())},
        "filter": source.wanted.model_dump(mode="json", exclude_defaults=True),
        "options": source.options.model_dump(),
        "queries": source.queries,
    }


def _hash_of(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
