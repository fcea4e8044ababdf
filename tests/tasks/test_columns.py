"""No row is served with tests, a checker or a limit that its parser passes over."""

import json

import pytest

from envserver import TaskFileError, TaskSource
from envserver.environment.loading import load_environment
from envserver.tasks.choice import TaskChoice

TESTS = """private_test_cases official_tests plus_input hidden_tests challenge_test_list
    hiddenTests testCases unit_tests unittest test2 test_code test_cmd extra_assertions edge_cases
    input_output PASS_TO_PASS expected_output_json generated_tests secret_inputs
    test_source outputs"""
CHECKERS = """generated_checker eval_script interaction_format checker_code special_judge verifier
    output_validator interactor verification_info atol reward_model check_solution"""
LIMITS = """time_limit memory_limit timeLimit time_limit_ms memory_limit_bytes timeout max_time
    max_seconds"""
OTHERS = """latest contest_id contest contests num_tests test_count test_id test_type attestation
    test_split use_cases speed_limit checked source_file test_info contest_name hints_text"""
DOUBLE = {"id": "double", "prompt": "Double n.", "tests": ["assert double(1) == 2"]}


@pytest.fixture
def write(tmp_path):
    def write_rows(*rows):
        (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return tmp_path / "tasks.jsonl"

    return write_rows


def question_of(row):
    return row.text("question")


@pytest.mark.parametrize("column", f"{TESTS} {CHECKERS} {LIMITS}".split())
def test_an_unread_column_is_named_with_its_remedy(write, column):
    path, name = write({"question": "Why?", column: "something"}), column.lower()
    with pytest.raises(TaskFileError, match=f"row 1 .*'{name}'.*--map ignore={name}$"):
        TaskSource(path).load(question_of)
    assert TaskSource(path, {"ignore": f"other, {column}"}).load(question_of) == ("Why?",)


@pytest.mark.parametrize(
    "cells",
    [
        dict.fromkeys(OTHERS.split(), "something"),
        {"tests": [], "hidden_tests": "[]", "private_tests": {"input": [], "output": []}},
        {"time_limit": 0, "checker": None, "interactive": False, "timeout": {"seconds": 0}},
        {"n_tests": 5, "generated_tests": "12", "official_tests_complete": True},
    ],
)
def test_other_names_empty_values_and_counts_are_no_loss(write, cells):
    assert TaskSource(write({"question": "Why?"} | cells)).load(question_of) == ("Why?",)


@pytest.mark.parametrize(
    "cells",
    [
        {"time_limit": 2},
        {"interactive": True},
        {"atol": 1e-6},
        {"metadata": {"hidden_tests": ["assert f(1)"]}},
        {"extra": '{"timeLimit": 2}'},
        {"ground_truth": [{"input": "1", "output": "2"}]},
    ],
)
def test_a_number_a_flag_or_an_inner_field_can_bear_on_the_reward(write, cells):
    with pytest.raises(TaskFileError, match="nothing reads its column"):
        TaskSource(write({"question": "Why?"} | cells)).load(question_of)


def test_a_parser_may_ignore_a_field_read_them_all_or_keep_the_row(write):
    source = TaskSource(write({"question": "Why?", "Hidden Tests": "t"}))
    assert source.load(lambda row: row.ignore("hidden_tests") or question_of(row)) == ("Why?",)
    assert source.load(lambda row: [row.text(name) for name in row.fields]) == (["Why?", "t"],)
    assert source.load(lambda row: row)[0].text("hidden_tests") == "t"
    with pytest.raises(TaskFileError, match="hidden_tests"):
        source.load(lambda row: "hidden_tests" in row and question_of(row))


@pytest.mark.parametrize(
    ("columns", "lost"), [({"tests": "samples"}, "tests"), ({"more_tests": "samples"}, "samples")]
)
def test_map_loses_no_tests(write, columns, lost):
    path = str(write(DOUBLE | {"samples": ["assert double(0) == 0"]}))
    with pytest.raises(TaskFileError, match=f"--map ignore={lost}$"):
        load_environment("coding", TaskChoice(path, columns))


def test_only_the_rows_that_have_one_are_left_out_and_ignore_travels_in_a_list(write, tmp_path):
    path = str(write(DOUBLE, DOUBLE | {"id": "more", "secret_tests": "assert double(2) == 4"}))
    catalog = load_environment("coding", TaskChoice(path)).catalog
    assert list(catalog.across_splits()) == ["double"]
    assert "'secret_tests' (tests)" in catalog.left_out["more"]

    TaskChoice(path, {"ignore": "secret_tests"}).write_list(tmp_path / "sound.json", {"more": "1"})
    listed = TaskChoice(str(tmp_path / "sound.json"), {"ignore": "notes"}).through_list()
    assert len(listed.open({}).load(lambda row: (row.text("prompt"), row.texts("tests")))) == 2
