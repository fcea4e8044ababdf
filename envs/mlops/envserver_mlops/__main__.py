"""`python -m envserver_mlops`: evaluate a scheduling policy on a recorded trace."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from envserver_mlops import traces
from envserver_mlops.scheduling.baselines import BASELINES
from envserver_mlops.traces.report import FILES, PLOT

app = typer.Typer(
    help="Evaluate a scheduling policy on a recorded trace of jobs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Jobs = Annotated[Path, typer.Argument(metavar="TRACE.csv", help="One job a row.")]
Nodes = Annotated[Path, typer.Option(metavar="NODES.csv", help="One node a row.")]
Faults = Annotated[Path | None, typer.Option(metavar="FAULTS.csv", help="One outage a row.")]
Policy = Annotated[str, typer.Option(help=f"{', '.join(BASELINES)}, or module:function.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help=f"For {', '.join(FILES)}.")]
Maps = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="FIELD=COLUMN", help="Read a job's field from this column."),
]
Seed = Annotated[int, typer.Option(help="For the random policy.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]


@app.command()
def replay(
    trace: Jobs,
    nodes: Nodes,
    policy: Policy,
    out: Out,
    faults: Faults = None,
    against: Annotated[
        str | None, typer.Option(help="A policy to compare with, in place of the record.")
    ] = None,
    maps: Maps = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Run the recorded jobs under a policy."""
    with _errors_in_one_line():
        loaded = _load(trace, nodes, faults, maps or [], out)
        with contextlib.redirect_stdout(sys.stderr):  # a policy's prints would spoil the JSON
            report = traces.replay(loaded, policy, against=against, seed=seed)
        _publish(report, out, as_json)


@app.command()
def shadow(
    trace: Jobs,
    nodes: Nodes,
    policy: Policy,
    out: Out,
    faults: Faults = None,
    maps: Maps = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Follow the recorded decisions, and let a policy only propose beside them."""
    with _errors_in_one_line():
        loaded = _load(trace, nodes, faults, maps or [], out)
        with contextlib.redirect_stdout(sys.stderr):
            report = traces.shadow(loaded, policy, seed=seed)
        _publish(report, out, as_json)


def _load(jobs: Path, nodes: Path, faults: Path | None, maps: list[str], out: Path) -> traces.Trace:
    outputs = [(out / name).resolve() for name in FILES]
    for path in (jobs, nodes, faults):
        if path and path.resolve() in outputs:
            raise traces.TraceError(f"the report would overwrite {path}; give another --out")
    columns = {}
    for each in maps:
        field, _, columns[field] = each.partition("=")
        if not (field and columns[field]):
            raise traces.TraceError(f"--map takes FIELD=COLUMN, not {each!r}")
    return traces.load_trace(jobs, nodes, faults, columns)


def _publish(report: traces.Report, out: Path, as_json: bool) -> None:
    report.write(out)
    try:
        traces.plot(report, out / PLOT)
    except ModuleNotFoundError as error:
        (out / PLOT).unlink(missing_ok=True)  # it would be of an earlier report
        typer.echo(f"envserver_mlops: the figures are in {out}, but {error}", err=True)
    typer.echo(report.to_json() if as_json else report)


@contextlib.contextmanager
def _errors_in_one_line() -> Iterator[None]:
    try:
        yield
    except (traces.TraceError, OSError) as error:
        typer.echo(f"envserver_mlops: {' '.join(str(error).splitlines())}", err=True)
        raise typer.Exit(2) from error


if __name__ == "__main__":
    app(prog_name="python -m envserver_mlops")
