"""`envserver lake export`"""

from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from envserver.cli import options
from envserver.cli.lake.filtering import filtered
from envserver.cli.lake.opening import open_lake
from envserver.cli.options import DEFAULT_DATA
from envserver.cli.output import counted, print_json, say
from envserver.lake.filters import Filter
from envserver.lake.names import SINGLE_FILES, Kind, Pairing
from envserver_protocol.errors import EnvserverError


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


@filtered
def export(
    export_kind: Annotated[Kind, typer.Argument(metavar="KIND", help=", ".join(get_args(Kind)))],
    out: Annotated[Path, typer.Argument(help="A folder, or a .parquet or .jsonl file.")],
    include_test: Annotated[bool, _flag("--include-test", "Take the test splits too.")] = False,
    by_turn: Annotated[bool, _flag("--by-turn", "sft: a row for each reply.")] = False,
    best: Annotated[bool, _flag("--best", "sft: only the best of each group.")] = False,
    similarity: Annotated[
        float, _flag("--similarity", "sft: leave out what is this alike, such as 0.8.")
    ] = 1.0,
    pairs: Annotated[Pairing, _flag("--pairs", "dpo: which episodes are compared.")] = "task",
    push: Annotated[
        str | None, typer.Option("--push", help="Publish it as a data set.", metavar="OWNER/NAME")
    ] = None,
    public: Annotated[bool, _flag("--public", "Let anyone read that data set.")] = False,
    token: options.HubToken = None,
    data: options.Data = DEFAULT_DATA,
    lake: options.Lake = None,
    as_json: options.Json = False,
    *,
    wanted: Filter,
) -> None:
    """Write training data, with a manifest. Test splits are left out."""
    data_set = None
    if push is not None:
        from envserver_hub.data_sets import HubDataSet

        if out.suffix in SINGLE_FILES:
            raise EnvserverError("--push publishes a folder with its card. Give a folder as OUT.")
        data_set = HubDataSet(push, token)
        data_set.require_safe_to_replace(may_be_public=public)
    elif public:
        raise EnvserverError("--public applies to --push.")
    with open_lake(data, lake) as opened:
        manifest = opened.export(
            export_kind,
            out,
            wanted,
            include_test=include_test,
            by_turn=by_turn,
            best=best,
            similarity=similarity,
            pairs=pairs,
        )
    said = f"Wrote {counted(manifest['rows'], 'row')} to {out}."
    if data_set is not None:
        data_set.publish(out.expanduser(), manifest["data"], public=public)
        manifest["url"], said = data_set.url, f"{said} Published at {data_set.url}"
    if as_json:
        print_json([manifest])
    else:
        say(said)
