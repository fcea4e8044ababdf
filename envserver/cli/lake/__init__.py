"""`envserver lake`. Each command imports the lake itself, so that `--help` needs no DuckDB."""

import typer

from envserver.cli.lake import amend, compare, export, query, upkeep, view

lake = typer.Typer(no_args_is_help=True, help="Search, analyse and export finished episodes.")
lake.command("list")(query.list_)
for command in (
    *(query.search, query.sql, query.report, compare.compare, view.view, export.export),
    *(amend.regrade, amend.relabel, upkeep.compact, upkeep.prune),
):
    lake.command()(command)
