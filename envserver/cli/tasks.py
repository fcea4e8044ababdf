"""`envserver tasks`"""

import itertools
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer

from envserver.cli import options
from envserver.cli.options import DEFAULT_DATA
from envserver.cli.output import (
    counted,
    print_json,
    progress_bar,
    reserve_standard_output,
    say,
    warn,
)
from envserver.environment.catalog import Catalog
from envserver.environment.detection import load_whichever_serves
from envserver.environment.listing import Listing
from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task, files_for_json
from envserver.episodes.proving.findings import broken_tasks
from envserver.tasks.choice import TaskChoice
from envserver.wrappers.host import Host
from envserver.wrappers.loading import load_any

MOST_IDS_PRINTED, MOST_REASONS_PRINTED = 10, 20
# What differs between rows that are left out for one reason: their place, and what is quoted.
_PARTICULARS = re.compile(
    r"(?P<kept>field '[^']*'|column '[^']*')|^.*?, row \d+( \(line \d+\))?|\d+"
    r"|\b(found|in) ['\"\[{].*|\B'[^']*'"
)

Source = Annotated[str, typer.Argument(metavar="SOURCE", help=options.TASKS_HELP)]
Environment = Annotated[
    str | None,
    typer.Option(
        "--env",
        help="A name or a folder. By default, whichever serves it.",
        metavar="ENV",
        callback=options.unambiguous,
    ),
]
Sample = Annotated[
    int | None,
    typer.Option(
        "--count", "-n", help="Of a large source, parse only N rows a split.", min=1, metavar="N"
    ),
]
Shown = Annotated[str | None, typer.Option("--task", help="The task to show.", metavar="ID")]


@dataclass
class Group:
    reason: str
    """That of the first."""
    ids: list[str] = field(default_factory=list)


def tasks(
    source: Source,
    name: Environment = None,
    count: Sample = None,
    task_id: Shown = None,
    columns: options.Columns = None,
    holdout: options.Holdout = 0,
    variables: options.Variables = None,
    addresses: options.Addresses = None,
    backend: options.Backend = "auto",
    data: options.Data = DEFAULT_DATA,
    as_json: options.Json = False,
) -> None:
    """Say what a source of tasks holds, and what is left out. It runs none of their code."""
    reserve_standard_output()
    logging.getLogger("envserver.tasks.index").setLevel(logging.ERROR)  # they are listed below
    permitted = variables or (), addresses or ()
    choice = TaskChoice(source, options.read_columns(columns), holdout, *permitted, data=data)
    loaded = load_any(name, choice, Host(data, backend)) if name else load_whichever_serves(choice)
    catalog = loaded.catalog
    shown = catalog.with_id(task_id) if task_id else catalog.at(0)
    levels, unparsed = _count(catalog, count)
    report = {
        "environment": loaded.name,
        "formats": catalog.source.format_names if catalog.source else [],
        "tasks": sum(each.total() for each in levels.values()),
        "splits": {
            split: {"tasks": each.total(), "levels": _by_level(each)}
            for split, each in levels.items()
        },
        "unparsed": unparsed,
        "left_out": _grouped(catalog.each_left_out()),
        "broken": _grouped(broken_tasks(Path(os.path.expanduser(data)), loaded).items()),
        "example": _as_a_model_sees(loaded, shown),
    }
    print_json(report) if as_json else _print(report)


def _count(catalog: Catalog, most: int | None) -> tuple[dict[str, Counter[int | None]], int]:
    """The tasks of each split by level, and how many of those have not been parsed."""
    levels: dict[str, Counter[int | None]] = {}
    unparsed = 0
    for split in catalog.splits:
        offered = catalog.tasks(split)
        if not isinstance(offered, Listing):
            levels[split] = Counter(task.level for task in offered)
            continue
        due = offered[:most]
        if most is None:
            warn(f"Parsing the {len(due):,} rows of {split}. With -n N, only the first N are.")
        levels[split] = Counter(offered[len(due) :].levels())
        unparsed += len(offered) - len(due)
        with progress_bar(f"Parsing {split}", len(due)) as advance:
            for position in range(len(due)):
                levels[split].update(task.level for task in due[position : position + 1])
                advance()
    return levels, unparsed


def _by_level(counts: Counter[int | None]) -> dict[str, int]:
    return {str(level or "none"): counts[level] for level in sorted(counts, key=lambda n: n or 0)}


def _grouped(reasons: Iterable[tuple[str, str]]) -> list[Group]:
    groups: dict[str, Group] = {}
    for name, reason in reasons:
        groups.setdefault(_PARTICULARS.sub(r"\g<kept>", reason), Group(reason)).ids.append(name)
    return sorted(groups.values(), key=lambda group: -len(group.ids))


def _as_a_model_sees(loaded: LoadedEnvironment, task: Task) -> dict[str, Any]:
    tools = [tool.description for tool in loaded.tools_for(task).values()]
    return {"task_id": task.id, "prompt": task.prompt, **files_for_json(task), "tools": tools}


def _print(report: dict[str, Any]) -> None:
    say(f"Environment: {report['environment']}")
    say(f"Format: {', '.join(report['formats']) or 'its own'}")
    say(f"Tasks: {report['tasks']}")
    for split, counts in report["splits"].items():
        levels = [f"level {level}: {n}" for level, n in counts["levels"].items()]
        detail = "" if counts["levels"].keys() <= {"none"} else f" ({', '.join(levels)})"
        say(f"  {split}: {counts['tasks']}{detail.replace('level none', 'no level')}")
    if report["unparsed"]:
        say(f"Of these, {report['unparsed']} were not parsed, and some may yet be left out.")
    _print_groups("Left out", report["left_out"])
    if report["broken"]:
        _print_groups("Found broken at a reset", report["broken"])
    example = report["example"]
    say(f"\nThe task {example['task_id']}, as a model sees it:\n\n{example['prompt']}\n")
    if files := [*example["files"], *example.get("binary_files", ())]:
        say(f"Files: {', '.join(files)}")
    say("Tools:")
    for tool in example["tools"]:
        arguments = ", ".join(tool.input_schema.get("properties", ()))
        say(f"  {tool.name}({arguments}): {' '.join(tool.description.split())}")


def _print_groups(title: str, groups: list[Group]) -> None:
    say(f"{title}: {sum(len(group.ids) for group in groups)}")
    for group in itertools.islice(groups, MOST_REASONS_PRINTED):
        more = ", ..." if len(group.ids) > MOST_IDS_PRINTED else ""
        say(f"  {counted(len(group.ids), 'row')}: {', '.join(group.ids[:MOST_IDS_PRINTED])}{more}")
        say(f"    {'The first: ' * (len(group.ids) > 1)}{group.reason}")
    if len(groups) > MOST_REASONS_PRINTED:
        say(f"  --json lists {counted(len(groups) - MOST_REASONS_PRINTED, 'more reason')}.")
