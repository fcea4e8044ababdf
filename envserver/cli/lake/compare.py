"""`envserver lake compare`"""

from typing import Annotated, Any

import typer

from envserver.cli import options
from envserver.cli.lake.filtering import filtered
from envserver.cli.lake.opening import open_lake
from envserver.cli.lake.printing import Csv, print_rows
from envserver.cli.lake.query import ROWS_OF_A_TABLE
from envserver.cli.options import DEFAULT_DATA
from envserver.cli.output import counted, say, warn
from envserver.lake.filters import Filter

LISTED = ("environment", "task_id", "a", "b", "difference")


@filtered
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="The name of a run, such as the baseline.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The name of another.")],
    data: options.Data = DEFAULT_DATA,
    lake: options.Lake = None,
    as_json: options.Json = False,
    as_csv: Csv = False,
    *,
    wanted: Filter,
) -> None:
    """Say how much more reward run B earns than run A, and on which tasks."""
    with open_lake(data, lake) as opened:
        rows = opened.compare(a, b, wanted)
    if as_json or as_csv:
        print_rows(rows, as_json, as_csv)
        return
    whole, *changed = rows
    _print_whole(a, b, whole)
    if changed:
        largest = sorted(changed, key=lambda row: -abs(row["difference"]))[:ROWS_OF_A_TABLE]
        shown = sorted(largest, key=lambda row: row["difference"])
        say()
        print_rows([{name: row[name] for name in LISTED} for row in shown], False, False)
    if len(changed) > ROWS_OF_A_TABLE:
        warn("These changed most. --json and --csv give all.")


def _print_whole(a: str, b: str, whole: dict[str, Any]) -> None:
    say(
        f"Mean reward on {counted(whole['tasks'], 'task')}: "
        f"{whole['a']:.3f} in {a}, {whole['b']:.3f} in {b}."
    )
    doubt = ", which includes 0" if whole["low"] <= 0 <= whole["high"] else ""
    say(
        f"Difference: {whole['difference']:+.3f} "
        f"(95% interval {whole['low']:+.3f} to {whole['high']:+.3f}{doubt})."
    )
    say(f"{b} is better on {counted(whole['better'], 'task')}, and worse on {whole['worse']}.")
    say(f"Episodes: {whole['episodes_a']} of {a}, {whole['episodes_b']} of {b}.")
    if edited := whole["edited"]:
        say(f"Not alike: {counted(edited, 'task')} with other prompts or tests under one id.")
    for side, run in (("a", a), ("b", b)):
        if alone := whole[f"only_{side}"]:
            say(f"Left out: {counted(alone, 'task')} that only {run} has scored.")
        if unscored := whole[f"unscored_{side}"]:
            say(f"Left out: {counted(unscored, 'unscored episode')} of {run}.")
