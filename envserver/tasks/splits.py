"""The names that files, folders and cells give to splits."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePath

STANDARD = ("train", "validation", "test")
_COMMON_NAMES = {
    "train": "train",
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    "test": "test",
}
_RARE_NAMES = {
    **dict.fromkeys(("training", "trainset"), "train"),
    **dict.fromkeys(("validate", "validationset", "valset", "devset"), "validation"),
    **dict.fromkeys(("testing", "testset", "eval", "evaluation", "holdout", "heldout"), "test"),
}
_WORD = re.compile(r"(?i:h[eo]ld[ _-]out)|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# How the Hub names a part of a split.
_SHARD = re.compile(r"(.+?)-\d+-of-\d+")


@functools.lru_cache(maxsize=256)
def split_named(name: str) -> str | None:
    """One of `STANDARD`, if this is a name for it and nothing more."""
    word = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
    return _COMMON_NAMES.get(word) or _RARE_NAMES.get(word)


def split_in(file: PurePath) -> str | None:
    """The last usual name of a split in the path."""
    return _last_of(_COMMON_NAMES, re.findall("[a-z]+", str(file).lower()))


def splits_of(files: Sequence[PurePath]) -> list[str | None]:
    """The split that each file of a data set stands for, if any."""
    splits = [split_in(file) or _rare_split_in(file) for file in files]
    splits = [
        "test" if "train" in splits and _stem(file) in ("tests", "evals") else split
        for split, file in zip(splits, files, strict=True)
    ]
    if "train" not in splits:  # then human-eval.jsonl is only a name
        splits = [split_in(f) or (split_named(_stem(f)) if files[1:] else None) for f in files]
    if not any(splits):
        return splits
    return [split or _shard_split(file) for split, file in zip(splits, files, strict=True)]


def _stem(file: PurePath) -> str:
    return file.name.partition(".")[0].lower()


def _rare_split_in(file: PurePath) -> str | None:
    words = [re.sub("[ _-]", "", word.lower()) for word in _WORD.findall(str(file))]
    return _last_of(_COMMON_NAMES | _RARE_NAMES, words)


def _shard_split(file: PurePath) -> str | None:
    """Such as MBPP's `prompt`."""
    shard = _SHARD.match(file.name)
    return shard[1] if shard else None


def _last_of(names: dict[str, str], words: Sequence[str]) -> str | None:
    return next((names[word] for word in reversed(words) if word in names), None)
