"""The options that mean the same in every command, and what they are turned into."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from envserver.cli.output import warn
from envserver.environment.loading import LoadedEnvironment, name_of
from envserver.episodes.limits import Limits
from envserver.lake.location import default_data_folder
from envserver.tasks.choice import TaskChoice
from envserver.tasks.rows import IGNORE
from envserver.wrappers.host import Host
from envserver.wrappers.loading import load_any
from envserver_protocol.addresses import name_clash
from envserver_protocol.errors import EnvserverError
from envserver_protocol.problems import describe_problems
from envserver_protocol.requests import MAX_SEED

DEFAULT_DATA = default_data_folder()
DEFAULT_LIMITS = Limits()
DEFAULT_HOST = Host(DEFAULT_DATA)
TASKS_HELP = "A file, a folder, builtin:NAME or hf://datasets/..."


def option(flag: str, description: str, *others: str, **settings: Any) -> Any:
    """An option that can also be set as ENVSERVER_<FLAG>."""
    variable = "ENVSERVER_" + flag.partition("/")[0].removeprefix("--").replace("-", "_").upper()
    return typer.Option(
        flag, *others, help=description, envvar=variable, show_envvar=False, **settings
    )


def unambiguous(given: Any) -> Any:
    """The callback of each parameter that names one environment or several."""
    for clash in filter(None, map(name_clash, [given] if isinstance(given, str) else given or ())):
        raise EnvserverError(clash)
    return given


EnvironmentName = Annotated[
    str,
    typer.Argument(
        metavar="ENV",
        help="A name such as `coding`, a folder, gym:ID or openenv:MODULE:CLASS.",
        callback=unambiguous,
    ),
]
Data = Annotated[Path, option("--data", "The folder for the journal and sandboxes.", metavar="DIR")]
Lake = Annotated[
    str | None,
    option(
        "--lake", "A folder or s3://BUCKET/PREFIX, if not the data folder's.", metavar="LOCATION"
    ),
]
Backend = Annotated[str, option("--backend", "The kind of sandbox.", metavar="NAME")]
Image = Annotated[
    str | None,
    option("--image", "From `envserver image`, for tasks that name none.", metavar="NAME"),
]
Images = Annotated[
    Path | None, option("--images", "The image store, if not in the data folder.", metavar="DIR")
]
Token = Annotated[str | None, option("--token", "The secret that a server asks of its clients.")]
# No variable sets this: ENVSERVER_TOKEN is the server's.
HubToken = Annotated[
    str | None, typer.Option("--token", help="For the Hub. By default HF_TOKEN or your log-in.")
]
Port = Annotated[int, option("--port", "0 takes a free one.", min=0, max=65535)]
Json = Annotated[bool, option("--json", "Print one JSON value and nothing else.")]
Tasks = Annotated[str | None, option("--tasks", TASKS_HELP, metavar="SOURCE")]
TrustTasks = Annotated[
    bool, option("--trust-tasks", "Do not prove each task of --tasks at its first reset.")
]
Variables = Annotated[
    list[str] | None,
    option("--allow-variable", "One of this host's that --tasks may read.", metavar="NAME"),
]
Addresses = Annotated[
    list[str] | None,
    option("--allow-address", "A private one that --tasks may ask to reach.", metavar="ADDRESS"),
]
Rewards = Annotated[
    Path | None, option("--rewards", "Settings that shape the reward, in TOML.", metavar="FILE")
]
UserUrl = Annotated[
    str | None,
    option(
        "--user-url",
        "An OpenAI-compatible endpoint for a simulated user. Its key is ENVSERVER_USER_KEY.",
        metavar="URL",
    ),
]
UserModel = Annotated[str | None, option("--user-model", "That model's name.", metavar="NAME")]
Columns = Annotated[
    list[str] | None,
    option(
        "--map",
        "Read a field from another column, or from a path such as a.b[0] inside one. "
        "ignore=COLUMN does without one.",
        metavar="FIELD=COLUMN",
    ),
]
Holdout = Annotated[
    float, option("--holdout", "The share of --tasks to put in the test split.", metavar="SHARE")
]
LimitSettings = Annotated[
    list[str] | None,
    option("--limit", f"Set one of: {', '.join(Limits.model_fields)}.", metavar="NAME=VALUE"),
]
Count = Annotated[
    int | None, option("--count", "Only the first N tasks.", "-n", min=1, metavar="N")
]
TaskIds = Annotated[
    list[str] | None, option("--task", "Only this task. Repeat it for more.", metavar="ID")
]
Split = Annotated[str | None, option("--split", "Such as train or test.", metavar="NAME")]
Level = Annotated[int | None, option("--level", "Only tasks of this level.", min=1, max=1000)]
Seed = Annotated[int, option("--seed", "The seed of each episode.", min=0, max=MAX_SEED)]


def load_with_tasks(
    name: str,
    tasks: str | None,
    columns: Sequence[str] | None,
    holdout: float,
    variables: Sequence[str] | None = None,
    addresses: Sequence[str] | None = None,
    host: Host = DEFAULT_HOST,
    trusted: bool = False,
) -> LoadedEnvironment:
    if tasks is None:
        if columns or holdout:
            raise EnvserverError("--map and --holdout apply to a file. Give one with --tasks.")
        return load_any(name, None, host)
    source = tasks.removeprefix(f"{name}=").removeprefix(f"{name_of(name)}=")
    permitted = variables or (), addresses or ()
    choice = TaskChoice(
        source, read_columns(columns), holdout, *permitted, data=host.data, trusted=trusted
    )
    loaded = load_any(name, choice, host)
    for note in loaded.catalog.notes():
        warn(note)
    return loaded


def read_columns(columns: Sequence[str] | None) -> dict[str, str]:
    mapping = read_pairs(columns, "--map", "FIELD=COLUMN")
    pairs = (read_pairs([each], "--map", "FIELD=COLUMN") for each in columns or ())
    if ignored := [pair[IGNORE] for pair in pairs if IGNORE in pair]:
        mapping[IGNORE] = ",".join(ignored)
    return mapping


def read_limits(settings: Sequence[str] | None, **flags: float | None) -> Limits:
    """`flags` are the limits that have an option of their own."""
    pairs = read_pairs(settings, "--limit", "NAME=VALUE")
    values: dict[str, object] = {name.replace("-", "_"): value for name, value in pairs.items()}
    for name in values.keys() - Limits.model_fields.keys():
        raise EnvserverError(
            f"Unknown limit {name!r}. Choose from: {', '.join(Limits.model_fields)}."
        )
    values |= {name: value for name, value in flags.items() if value is not None}
    try:
        return Limits.model_validate(values)
    except ValidationError as error:
        raise EnvserverError(f"Bad limit. {describe_problems(error.errors())}.") from error


def read_pairs(texts: Sequence[str] | None, flag: str, form: str) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise EnvserverError(f"{flag} takes {form}, not {text!r}.")
        pairs[name] = value
    return pairs
