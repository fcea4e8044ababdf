"""Tasks in several files: a folder, or a data set on the Hugging Face Hub."""

import contextlib
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, TypeVar

from envserver.environment.task_cells import is_blank
from envserver.environment.task_files import FILE_TYPES, read_records
from envserver.environment.task_records import Place, Record, TaskFileError
from envserver.environment.task_splits import split_in, split_named, splits_of
from envserver.protocol.addresses import HUB_PREFIX

_ENDINGS = ("parquet", "json", "jsonl", "ndjson", "csv", "tsv", "toml")
_DATA_FILE = re.compile(
    rf"(?!dataset_infos?\.|pyproject\.).*\.({'|'.join(_ENDINGS)})(\.gz)?", re.IGNORECASE
)
_OTHER_DATA_FILE = re.compile(
    r".*\.((jsonl?|csv|tsv)\.(zst|zstd|bz2|xz|lz4|zip)|arrow|feather)", re.IGNORECASE
)
_MAY_BE_DATA = (".xlsx", ".xls", ".yaml", ".yml", ".xml", ".txt", ".pkl", ".zip")
_ON_THE_HUB = re.compile(
    r"(datasets/)?(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[^/]+))?(/(?P<path>.*))?"
)

P = TypeVar("P", bound=PurePath)


def files_in(path: Path) -> list[Path]:
    """The files that may hold tasks."""
    if not path.is_dir():
        return [path]
    return [path / file for file in _choose(_visible_files(path, {}), str(path))]


def read_folder(folder: Path, left_out: dict[str, str]) -> list[Record]:
    """A row with no `split` takes the one in its file's name. Adds broken files to `left_out`."""
    visible = _visible_files(folder, left_out)
    files = _choose([file for file in visible if not _is_settings(folder / file)], str(folder))
    splits = dict(zip(files, splits_of(files), strict=True))
    # The Hub calls a data set with no splits `train`, and --holdout must still apply.
    unstated = (None,) if {"validation", "test"} & set(splits.values()) else (None, "train")
    records: list[Record] = []
    for file in sorted(files, key=lambda file: splits[file] is None):
        try:
            found = read_records(folder / file)
        except TaskFileError as error:
            found = [Record(Place(folder / file), {}, error)]
        for record in found if splits[file] not in unstated else ():
            if is_blank(record.cells.get("split")):
                record.cells["split"] = splits[file]
        records += found
    for file in filter(_is_of_another_type, visible):
        problem = TaskFileError(f"{folder / file}: is not a {FILE_TYPES} file")
        records.append(Record(Place(folder / file), {"split": split_in(file)}, problem))
    return records


def folders_with(name: str, top: Path, left_out: dict[str, str]) -> list[Path]:
    """None inside another, since a task's own files may have any name."""
    return [folder for folder, files in _walk(top, left_out, stop_at=name) if name in files]


def folder_splits(files: Sequence[Path], top: Path) -> dict[Path, str]:
    """For tasks with a folder each: the splits that the folders above those are named for."""
    splits = {
        file: split
        for file in files
        for part in file.relative_to(top).parts[:-2]
        if (split := split_named(part))
    }
    return splits if set(splits.values()) != {"train"} else {}


def _visible_files(top: Path, left_out: dict[str, str]) -> list[Path]:
    files = (
        folder / name for folder, names in _walk(top, left_out) for name in names if name[0] != "."
    )
    return [file.relative_to(top) for file in files if file.is_file()]


def _walk(
    top: Path, left_out: dict[str, str], stop_at: str | None = None
) -> Iterator[tuple[Path, list[str]]]:
    for folder, below, files in os.walk(top):
        below[:] = [] if stop_at in files else sorted(each for each in below if each[0] != ".")
        for link in filter(Path.is_symlink, (Path(folder, each) for each in below)):
            if split_named(link.name) or (stop_at and os.path.exists(link / stop_at)):
                left_out[str(link)] = f"{link}: is a link, which is not followed; copy the folder"
        yield Path(folder), files


def _is_settings(file: Path) -> bool:
    """A TOML file with no `tasks`, such as one for `--rewards`."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        return file.suffix == ".toml" and "tasks" not in tomllib.loads(file.read_text("utf-8-sig"))
    return False


def _is_of_another_type(file: Path) -> bool:
    may_be_data = file.suffix.lower() in _MAY_BE_DATA and split_named(file.stem)
    return bool(may_be_data or _OTHER_DATA_FILE.fullmatch(file.name))


def _choose(files: Sequence[P], subject: str) -> list[P]:
    visible = [file for file in files if not any(part.startswith(".") for part in file.parts)]
    data = sorted(file for file in visible if _DATA_FILE.fullmatch(file.name))
    if not data:
        raise TaskFileError(f"{subject}: holds no {FILE_TYPES} file")
    # Subsets overlap, so that one's test rows may be another's training rows.
    deciding = [file for file in data if file.suffix != ".toml"]
    subsets = set(map(_subset_of, [file for file in deciding if split_in(file)] or deciding))
    if len(subsets) > 1:
        names = ", ".join(sorted(each or "." for each in subsets)[:20])
        raise TaskFileError(f"{subject}: has several subsets; add one to the path: {names}")
    return data


def _subset_of(file: PurePath) -> str:
    return "/".join(part for part in file.parts[:-1] if not split_named(part))


def download(source: str) -> Path:
    # Imported here, because it is slow to load.
    from huggingface_hub import HfApi, errors, snapshot_download

    parts = _ON_THE_HUB.fullmatch(source.removeprefix(HUB_PREFIX).rstrip("/"))
    if parts is None or ".." in (inside := PurePosixPath(parts["path"] or "")).parts:
        raise TaskFileError(f"{source}: write hf://datasets/OWNER/NAME, and perhaps a /PATH")
    name = parts["repository"]
    place: dict[str, Any] = {"repo_type": "dataset", "revision": parts["revision"]}
    listed = None
    with contextlib.suppress(Exception):  # the cache may have it; if not, the download says why
        listed = list(map(PurePosixPath, HfApi().list_repo_files(name, **place)))
    if listed is not None and inside not in listed:  # before any large download
        _choose([file.relative_to(inside) for file in listed if inside in file.parents], source)
    literal = str(inside).replace("[", "[[]")
    wanted = [literal, *(str(PurePosixPath(literal, f"*.{each}*")) for each in _ENDINGS)]
    try:
        return Path(snapshot_download(name, allow_patterns=wanted, **place), inside)
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        raise TaskFileError(
            f"{source}: is not on the Hub, or is private or gated; log in with `hf auth login`"
        ) from error
    except Exception as error:  # those of its HTTP library share no other base
        raise TaskFileError(f"{source}: could not be downloaded: {error}") from error
