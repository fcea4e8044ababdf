"""Which cells of a user's workbook are compared, and when two of them are alike."""

import datetime

import pytest

from envserver_office.answer_ranges import (
    LAST_COLUMN,
    LAST_ROW,
    addresses_in,
    range_of,
    sheets_meant,
)
from envserver_office.cells import Range
from envserver_office.checks.base import Cell
from envserver_office.checks.harms import is_same
from envserver_office.checks.values import is_alike
from envserver_office.checks.workbooks import agrees

MINUTE, DAY = 1 / 1440, 45_322
CASES = [
    # The answer, its format, what is alike, and what is not.
    (570 * MINUTE, "h:mm", [9.5 / 24, 0.395833], [577 * MINUTE, 571 * MINUTE, 0.4, None]),
    (570.7 * MINUTE, "h:mm AM/PM", [570 * MINUTE, 571 * MINUTE], [572 * MINUTE]),
    (570.5 * MINUTE, "hh:mm:ss", [570.501 * MINUTE], [570 * MINUTE]),
    (1.5, "[h]:mm", [36 / 24], [1.5 + MINUTE, 0.5]),
    (MINUTE, "mm:ss.00", [], [MINUTE * 60.1 / 60, 0]),
    (DAY, "[$-409]d-mmm-yy;@", [DAY + 1e-9], [DAY + 1, DAY + 5 * MINUTE]),
    (DAY + 0.75, "yyyy-mm-dd", [DAY], [DAY + 1]),
    (DAY + 0.75, "yyyy-mm-dd h:mm", [], [DAY, DAY + 0.75 + MINUTE]),
    (0.004, "0.0%", [0.00400001], [0, 0.005, 0.008, 0.4, None]),
    (0.004, "0%", [], [0, 0.0044]),
    (0.124, "0.0%", [0.12403], [0.12, 0.128, 12.4]),
    (0.12, "0%", [], [0.124]),
    (1 / 3, "0.0%", [0.333, 0.3333], [0.33, 0.337]),
    (0, "0.0%", [1e-17], [0.004, None, "", False]),
    (0.004, "General", ["0.004"], [0, 0.003, 0.0044]),
    (1 / 3, "General", [0.33, 0.333, "0.33"], [0.3, 0.337]),
    (0.33, "General", [1 / 3], [0.336]),
    (1.23456, "0.0000", [1.2346], [1.23]),
    (1e-12, "General", [1.0000001e-12], [0, 2e-12]),
    (6.62607015e-34, "0.00E+00", [6.63e-34], [0, 6.7e-34]),
    (0.1 + 0.2 - 0.3, "General", [0], [0.001]),
    (1234.565, '#,##0.00 "days"', [1234.57, 1234.56, "1234.565"], [1235, 1234.58]),
    (0, "[Red]#,##0.00", [0.003], [0.01]),
    (3.3e18, "General", [1.1e18 * 3 + 512], [3.3001e18]),
    (123456789012345, "0", [123456789012345.0], [123456789012346]),
    (1000, "General", ["1000", 1000.004], ["1_000", "1e3", "01000", "inf", float("nan"), True]),
    (True, "General", [], [1, "1", False]),
    (False, "General", [], [0, None, ""]),
    (1, "General", [], [True]),
    (None, "General", [""], [0, False]),
    ("00501", "@", [], [501, "501"]),
    ("Nan", "General", [], ["nan", float("nan")]),
    ("inf", "General", [], ["Infinity", float("inf")]),
    ("1e5", "General", [], [100_000, "100000"]),
    ("1_000", "General", [], [1000, "1000"]),
    ("1.10", "General", [1.1], ["1.1", 1.11]),
    ("501", "General", [501], [501.004, "0501"]),
    ("+15551234567", "General", [], [15551234567, "15551234567"]),
    ("12345678901234567890", "@", [], [12345678901234567890.0, "12345678901234567891"]),
]


@pytest.mark.parametrize(("wanted", "number_format", "alike", "unlike"), CASES)
def test_rounding_and_noise_pass_and_other_values_do_not(wanted, number_format, alike, unlike):
    answer = Cell(wanted, wanted, number_format)
    assert [each for each in (wanted, *alike) if not is_alike(each, answer)] == []
    assert [each for each in unlike if is_alike(each, answer)] == []


@pytest.mark.parametrize(
    ("found", "wanted"), [(DAY + 5 * MINUTE, datetime.date(2024, 1, 31)), (1, True), (0, "")]
)
def test_built_in_tasks_tell_kinds_of_value_apart(found, wanted):
    assert not agrees(found, wanted)
    assert agrees(DAY if isinstance(wanted, datetime.date) else wanted, wanted)


@pytest.mark.parametrize(
    ("original", "respelt", "changed"),
    [
        (True, True, 1),
        (0, 0.0, False),
        (1234567890123.0, 1234567890123, 1234567890124.0),
        (0.1 + 0.2, 0.3, 0.3000001),
        ('=IF(A1, "no go", 1)', '=if(A1,"no go",1)', '=IF(A1, "NOGO", 1)'),
        ("00501", "00501", 501),
    ],
)
def test_a_harm_is_a_change_of_value_and_not_of_spelling(original, respelt, changed):
    assert (is_same(respelt, original), is_same(changed, original)) == (True, False)


TITLES = ["First", "Q1, Q2", "my, data", "Bob's", "A\uff0cB"]
A1, B2 = (1, 1, 1, 1), (2, 2, 2, 2)


@pytest.mark.parametrize(
    ("text", "areas"),
    [
        ("A:B", [("First", 1, 1, LAST_ROW, 2)]),
        ("$1:$3", [("First", 1, 1, 3, LAST_COLUMN)]),
        ("B2:C", [("First", 2, 2, LAST_ROW, 3)]),
        ("'First'!B2:30", [("First", 2, 2, 30, 2)]),
        ("first'!A1,'Bob''s'!B2", [("First", *A1), ("Bob's", *B2)]),
        ("'First!'A1,'Bob's!'B2'", [("First", *A1), ("Bob's", *B2)]),
        ('\u2018First\u2019!A1\uff0c"First"\uff01\uff22\uff12', [("First", *A1), ("First", *B2)]),
        ("'A1'; b2 \uff1a b2,", [("First", *A1), ("First", *B2)]),
        ("A1,'Q1, Q2'!B2", [("First", *A1), ("Q1, Q2", *B2)]),
        ("my, data!A1\n'A\uff0cB'!B2", [("my, data", *A1), ("A\uff0cB", *B2)]),
        ("'First','Bob's'!A1", [("First", *A1), ("Bob's", *A1)]),
    ],
)
def test_a_range_that_is_clear_is_read(text, areas):
    found = [
        Range(title, area.top, area.left, area.bottom, area.right)
        for area in map(range_of, addresses_in(text))
        for title in sheets_meant(area.sheet, TITLES)
    ]
    assert found == [Range(*area) for area in areas]


@pytest.mark.parametrize("text", ["A1:", "A", "A:3", "A1, the rest", "A1:B2 First!C3", "A0"])
def test_any_other_is_refused(text):
    with pytest.raises(ValueError, match="is no range"):
        list(map(range_of, addresses_in(text)))
