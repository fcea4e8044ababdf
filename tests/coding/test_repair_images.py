"""A repair gets the image that its row or its set names, and never a guess."""

import json

import pytest

from envserver import TaskFileError
from envserver.environment.loading import load_environment
from envserver.tasks.choice import TaskChoice
from tests.coding.playing import task_from, tasks_in
from tests.programs import need_data

REBENCH = {"install_config": {"test_cmd": "pytest"}}


def row_of(repo, **fields):
    return {
        "instance_id": f"{repo.replace('/', '__')}-12",
        "repo": repo,
        "problem_statement": "It breaks.",
        "FAIL_TO_PASS": ["tests/test_a.py::test_b"],
        "created_at": "2022-01-02T03:04:05Z",
        **fields,
    }


@pytest.mark.parametrize(
    ("row", "image", "workdir"),
    [
        (
            row_of("psf/requests"),
            "swebench/sweb.eval.x86_64.psf_1776_requests-12:latest",
            "/testbed",
        ),
        (row_of("psf/requests", image="its:1", eval_script="pytest"), "its:1", None),
        (
            row_of("Project-MONAI/MONAI"),
            "xingyaoww/sweb.eval.x86_64.project-monai_s_monai-12:latest",
            "/testbed",
        ),
        (
            row_of("psf/requests", docker_image="swerebench/a", **REBENCH),
            "swerebench/a",
            "/testbed",
        ),
        (row_of("a/Kite", image_name="swerebenchv2/a:1", **REBENCH), "swerebenchv2/a:1", "/Kite"),
        (row_of("a/b", image_name="own", workdir="/src"), "own", "/src"),
    ],
)
def test_a_row_gets_its_own_image(tmp_path, row, image, workdir):
    recipe = task_from(tmp_path, row).image
    assert (recipe.base, recipe.workdir) == (image, workdir)


@pytest.mark.parametrize(
    "row",
    [
        row_of("someone/else"),
        row_of("psf/requests", docker_image=None, **REBENCH),
        row_of("psf/requests", created_at="2025-01-02"),
        row_of("psf/requests", instance_id="my__own-1"),
        row_of("python/mypy", test_cmds=["pytest"]),
    ],
)
def test_no_image_is_invented(tmp_path, row):
    with pytest.raises(TaskFileError, match=r"has no `image`.*--map image=COLUMN"):
        task_from(tmp_path, row)


def test_the_rows_with_an_image_are_served_and_the_others_named(tmp_path):
    rows = [row_of("a/b", docker_image="its", **REBENCH), row_of("c/d", **REBENCH)]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    catalog = load_environment("coding", TaskChoice(str(tmp_path / "rows.json"))).catalog
    assert list(catalog.across_splits()) == ["a__b-12"]
    assert "'c/d' is no folder" in catalog.left_out["c__d-12"]


def test_swe_rebenchs_interface_is_in_the_prompt(tmp_path):
    row = row_of("a/b", image_name="its", interface="Function: fly(height)", **REBENCH)
    assert "Function: fly(height)" in task_from(tmp_path, row).prompt


def test_a_script_that_grades_in_its_own_way_is_not_passed_over(tmp_path):
    with pytest.raises(TaskFileError, match="'eval_script'"):
        task_from(tmp_path, row_of("a/b", image="its", eval_script="./judge"))


def test_swe_gym_has_its_own_images():
    assert [task.image.base for task in tasks_in(need_data("swe_gym"))] == [
        f"xingyaoww/sweb.eval.x86_64.getmoto_s_moto-{number}:latest"
        for number in (6709, 5085, 5876)
    ]


def test_swe_rebench_v2s_row_in_c_is_refused_for_its_language():
    with pytest.raises(TaskFileError, match="only Python's tests are supported; found 'c'"):
        tasks_in(need_data("swe_rebench_v2/sample.json"))


@pytest.mark.parametrize(
    "columns", [{}, {"image": "image_name"}, {"image": "image_name", "ignore": "repo"}]
)
def test_swe_smith_is_refused(columns):
    with pytest.raises(TaskFileError, match="makes the bug in a SWE-smith row"):
        tasks_in(need_data("swe_smith/swe_smith.jsonl"), columns=columns)


def test_swe_smith_is_known_by_its_id_alone(tmp_path):
    row = row_of("a/b", instance_id="a__b.0123abcd.func_basic__x1", image="copied")
    with pytest.raises(TaskFileError, match="SWE-smith"):
        task_from(tmp_path, row)
