"""`envserver push`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from envserver.cli import options
from envserver.cli.options import DEFAULT_DATA
from envserver.cli.output import print_json, say, warn
from envserver.environment.base import needs_user_model
from envserver.episodes.users.endpoints import HOW_TO_GIVE_ONE, user_model_at
from envserver.wrappers.host import Host
from envserver_protocol.errors import EnvserverError
from envserver_protocol.owners import USER_KEY, USER_MODEL, USER_URL

# No variable sets this: ENVSERVER_PUBLIC means something else to `serve`.
Public = Annotated[
    bool, typer.Option("--public", help="Let anyone play it, and read its tests and solutions.")
]
Out = Annotated[
    Path | None, typer.Option("--out", help="Only write the Space here.", metavar="DIR")
]
Variables = Annotated[
    list[str] | None,
    typer.Option("--variable", help="Set a variable of the Space.", metavar="NAME=VALUE"),
]
Secrets = Annotated[
    list[str] | None,
    typer.Option(
        "--secret", help="Set a secret; by default to your own variable.", metavar="NAME[=VALUE]"
    ),
]
SystemPackages = Annotated[
    list[str] | None,
    typer.Option("--system-package", help="Install a Debian package there.", metavar="NAME"),
]


def push(
    name: options.EnvironmentName,
    repository: Annotated[
        str | None,
        typer.Argument(metavar="[REPO]", help="OWNER/NAME. By default, yours and its own."),
    ] = None,
    public: Public = False,
    out: Out = None,
    variables: Variables = None,
    secrets: Secrets = None,
    packages: SystemPackages = None,
    token: options.HubToken = None,
    count: Annotated[
        int | None, typer.Option("-n", "--count", help="Check only the first N tasks.", min=1)
    ] = None,
    tasks: options.Tasks = None,
    columns: options.Columns = None,
    holdout: options.Holdout = 0,
    trust_tasks: options.TrustTasks = False,
    user_url: options.UserUrl = None,
    user_model: options.UserModel = None,
    backend: options.Backend = "auto",
    data: options.Data = DEFAULT_DATA,
    as_json: options.Json = False,
) -> None:
    """Check an environment, publish it as a Hugging Face Space, and play one episode there."""
    # Imported here, so that the other commands start without the Hub's library.
    from envserver_hub.needs import system_packages
    from envserver_hub.publishing import Publication, publish
    from envserver_hub.space import write_space

    loaded = options.load_with_tasks(
        name, tasks, columns, holdout, host=Host(data, backend), trusted=trust_tasks
    )
    user = None
    if needs_user_model(loaded.definition):
        user = user_model_at(user_url, user_model)
        if user is None and out is None:
            raise EnvserverError(f"{loaded.name} needs a user model. {HOW_TO_GIVE_ONE}")
        if out is not None:
            warn(f"Give the Space the secrets {USER_URL}, {USER_MODEL} and any {USER_KEY}.")
    elif user_url != os.environ.get(USER_URL):  # for an environment whose need does not show
        user = user_model_at(user_url, user_model)
    publication = Publication(
        repository=repository,
        public=public,
        token=token,
        variables=options.read_pairs(variables, "--variable", "NAME=VALUE"),
        secrets=dict(map(_read_secret, secrets or ())),
        data=data,
        backend=backend,
        count=count,
        user_model=user,
        system_packages=system_packages(loaded, packages or ()),
    )
    if out is not None:
        write_space(loaded, out, publication.plan(repository or f"OWNER/{loaded.name}"), warn)
        answer, text = {"folder": str(out)}, f"Wrote the Space to {out}."
    else:
        answer = publish(loaded, publication, warn)
        text = f"{answer['space']} is running: {answer['url']}"
    if as_json:
        print_json(answer)
    else:
        say(text)


def _read_secret(setting: str) -> tuple[str, str]:
    name, has_value, value = setting.partition("=")
    value = value if has_value else os.environ.get(name, "")
    if not name.isidentifier() or not value:
        # It may be the value itself, so it is not repeated.
        raise EnvserverError("--secret takes NAME=VALUE, or the NAME of a variable that is set.")
    return name, value
