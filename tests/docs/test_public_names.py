"""Holds each release to the names that an earlier one promised."""

import importlib
import tomllib

import pytest

from tests.docs.surface import PROJECT, breaks, broken, listed_names, recorded, surface


def test_the_page_lists_just_what_each_public_module_hands_out():
    for module, names in listed_names().items():
        if module != "envserver_verifiers":  # only verifiers imports it
            handed_out = getattr(importlib.import_module(module), "__all__", [])
            assert sorted(names) == sorted(handed_out), module
    build = tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    packages = {path.rpartition("/")[2] for path in build["targets"]["wheel"]["packages"]}
    assert packages <= listed_names().keys()


def test_nothing_that_was_promised_is_gone_and_all_that_is_new_is_recorded():
    before, now = recorded(), surface()
    assert broken(before, now) == []
    assert now == before, "Run `python -m tests.docs.surface`."


@pytest.mark.parametrize(
    ("now", "is_broken"),
    [
        ("a b= c= * key= more=", False),
        ("a= b= key=", False),
        ("a * b= key=", True),
        ("b= a * key=", True),
        ("a b * key=", True),
        ("a b= * renamed=", True),
        ("a b= * key= more", True),
    ],
)
def test_which_changes_to_a_signature_break_a_caller(now, is_broken):
    assert breaks(["a", "b=", "*", "key="], now.split()) == is_broken
