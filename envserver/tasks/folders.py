"""Tasks in several files: a folder, or a data set on the Hugging Face Hub."""

import contextlib
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, TypeVar

from envserver.tasks.files import COMPRESSED_ENDINGS, FILE_TYPES, read_records
from envserver.tasks.records import Location, Record, TaskFileError
from envserver.tasks.splits import split_in, split_named, splits_of
from envserver_protocol.addresses import HUB_PREFIX

_ENDINGS = ("parquet", "json", "jsonl", "ndjson", "csv", "tsv", "toml", "arrow", "feather", "xlsx")
# The `datasets` library leaves the results of `map` beside a saved set, as `cache-*.arrow`.
_DATA_FILE = re.compile(
    r"(?!dataset_(infos?|dict)\.|pyproject\.|cache-.*\.arrow|~\$)"
    rf".*\.({'|'.join(_ENDINGS)})(\.({'|'.join(COMPRESSED_ENDINGS)}))?",
    re.IGNORECASE,
)
_OTHER_DATA_FILE = re.compile(r".*\.(jsonl?|csv|tsv)\.zip", re.IGNORECASE)
_MAY_BE_DATA = (".xls", ".yaml", ".yml", ".xml", ".txt", ".pkl", ".zip")
_DATASET_DICT = PurePath("dataset_dict.json")
_HUB_ADDRESS = re.compile(
    r"(datasets/)?(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[^/]+))?(/(?P<path>.*))?"
)

P = TypeVar("P", bound=PurePath)


def files_in(path: Path) -> list[Path]:
    """The files that may hold tasks."""
    if not path.is_dir():
        return [path]
    return [path / file for file in _data_files(visible_files(path, {}), str(path))]


def read_folder(folder: Path, left_out: dict[str, str]) -> Iterator[Record]:
    """A row with no `split` takes the one in its file's name.

    A file that cannot be read ends in a record with no row number, which stands for all of it.
    """
    visible = visible_files(folder, left_out)
    files = _data_files([file for file in visible if not _is_settings(folder / file)], str(folder))
    names = [file.parts[0] for file in files] if _DATASET_DICT in visible else splits_of(files)
    splits = dict(zip(files, names, strict=True))
    # The Hub calls a data set with no splits `train`, and --holdout must still apply.
    has_held_out = {"validation", "test"} & {split_named(name or "") for name in names}
    for file in sorted(files, key=lambda file: splits[file] is None):
        split = splits[file] if has_held_out or splits[file] != "train" else None
        try:
            for record in read_records(folder / file):
                record.default_to_split(split)
                yield record
        except TaskFileError as error:
            (record := Record(Location(folder / file), {}, error)).default_to_split(split)
            yield record
    for file in filter(_is_unsupported_data, visible):
        problem = TaskFileError(f"{folder / file}: is not a {FILE_TYPES} file")
        yield Record(Location(folder / file), {"split": split_in(file)}, problem)


def folders_with(name: str, root: Path, left_out: dict[str, str]) -> list[Path]:
    """None inside another, since a task's own files may have any name."""
    return [folder for folder, files in _walk(root, left_out, stop_at=name) if name in files]


def folder_splits(files: Sequence[Path], root: Path) -> dict[Path, str]:
    """For tasks with a folder each: the splits that the folders above those are named for."""
    splits = {
        file: split
        for file in files
        for part in file.relative_to(root).parts[:-2]
        if (split := split_named(part))
    }
    return splits if set(splits.values()) != {"train"} else {}


def visible_files(root: Path, left_out: dict[str, str]) -> list[Path]:
    files = (
        folder / name
        for folder, names in _walk(root, left_out)
        for name in sorted(names)
        if name[0] != "."
    )
    return [file.relative_to(root) for file in files if file.is_file()]


def _walk(
    root: Path, left_out: dict[str, str], stop_at: str | None = None
) -> Iterator[tuple[Path, list[str]]]:
    for folder, below, files in os.walk(root):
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


def _is_unsupported_data(file: Path) -> bool:
    may_be_data = file.suffix.lower() in _MAY_BE_DATA and _is_named_split(file)
    return bool(may_be_data or _OTHER_DATA_FILE.fullmatch(file.name))


def _data_files(files: Sequence[P], subject: str) -> list[P]:
    visible = [file for file in files if not any(part.startswith(".") for part in file.parts)]
    data = sorted(file for file in visible if _DATA_FILE.fullmatch(file.name))
    saved_sets = {file.parent for file in data if file.suffix == ".arrow"}
    data = [file for file in data if not (file.name == "state.json" and file.parent in saved_sets)]
    # Beside other files, a workbook is more likely to be what a task works on.
    data = [f for f in data if f.suffix.lower() != ".xlsx" or _is_named_split(f)] or data
    if not data:
        raise TaskFileError(f"{subject}: holds no {FILE_TYPES} file")
    # Subsets overlap, so that one's test rows may be another's training rows.
    deciding = [file for file in data if file.suffix != ".toml"]
    subsets = set(map(_subset_of, [file for file in deciding if split_in(file)] or deciding))
    if len(subsets) > 1 and _DATASET_DICT not in files:
        names = ", ".join(sorted(each or "." for each in subsets)[:20])
        raise TaskFileError(f"{subject}: has several subsets; add one to the path: {names}")
    return data


def _is_named_split(file: PurePath) -> bool:
    return split_named(file.stem) is not None


def _subset_of(file: PurePath) -> str:
    return "/".join(part for part in file.parts[:-1] if not split_named(part))


def download(source: str) -> Path:
    # Imported here, because it is slow to load.
    from huggingface_hub import HfApi, errors, snapshot_download

    parts = _HUB_ADDRESS.fullmatch(source.removeprefix(HUB_PREFIX).rstrip("/"))
    if parts is None or ".." in (inside := PurePosixPath(parts["path"] or "")).parts:
        raise TaskFileError(f"{source}: write hf://datasets/OWNER/NAME, and perhaps a /PATH")
    name = parts["repository"]
    location: dict[str, Any] = {"repo_type": "dataset", "revision": parts["revision"]}
    listed = None
    with contextlib.suppress(Exception):  # the cache may have it; if not, the download says why
        listed = list(map(PurePosixPath, HfApi().list_repo_files(name, **location)))
    if listed is not None and inside not in listed:  # before any large download
        _data_files([file.relative_to(inside) for file in listed if inside in file.parents], source)
    literal = str(inside).replace("[", "[[]")
    wanted = [literal, *(str(PurePosixPath(literal, f"*.{each}*")) for each in _ENDINGS)]
    try:
        return Path(snapshot_download(name, allow_patterns=wanted, **location), inside)
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        raise TaskFileError(
            f"{source}: is not on the Hub, or is private or gated; log in with `hf auth login`"
        ) from error
    except Exception as error:  # those of its HTTP library share no other base
        raise TaskFileError(f"{source}: could not be downloaded: {error}") from error
