"""`envserver fleet`"""

from typing import Annotated, Literal

import typer

from envserver.cli import options
from envserver.cli.options import option
from envserver.cli.output import print_json, reserve_standard_output, say, warn
from envserver.fleet import Fleet, FleetStatus, cluster

fleet = typer.Typer(no_args_is_help=True, help="Serve on the nodes of a Ray cluster.")

Name = Annotated[str, typer.Option("--name", help="For several fleets on one cluster.")]
Address = Annotated[
    str | None, typer.Option("--address", help="Of the cluster. By default Ray finds it.")
]
Store = Annotated[
    str | None,
    option(
        "--store",
        "A shared folder or s3://BUCKET/PREFIX, through which episodes outlive their node.",
        metavar="LOCATION",
    ),
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", help="Only nodes with this Ray label serve.", metavar="KEY=VALUE"),
]
Cpus = Annotated[float | None, option("--cpus", "To reserve on each node.", show_default="half")]
Memory = Annotated[int | None, option("--memory-mb", "The same.", show_default="half")]
Workers = Annotated[
    int | None,
    option("--workers", "Processes on each node.", show_default="one for every 4 reserved CPUs"),
]
Gateways = Annotated[Literal["head", "all"], option("--gateways", "The nodes that run a gateway.")]
LostAfter = Annotated[
    float, option("--lost-after", "How long a node may be silent.", metavar="SECONDS")
]


@fleet.command(context_settings={"ignore_unknown_options": True})
def up(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ENV...",
            help="What to serve, and any other option of `serve`.",
            callback=options.unambiguous,
        ),
    ] = None,
    store: Store = None,
    lake: options.Lake = None,
    limit: options.LimitSettings = None,
    token: options.Token = None,
    port: options.Port = cluster.PORT,
    gateways: Gateways = "head",
    labels: Labels = None,
    cpus: Cpus = None,
    memory_mb: Memory = None,
    workers: Workers = None,
    lost_after_s: LostAfter = cluster.LOST_AFTER_S,
    name: Name = cluster.NAME,
    address: Address = None,
    as_json: options.Json = False,
) -> None:
    """Start a server on each chosen node, now and as more join, and a gateway before them."""
    reserve_standard_output()
    started = cluster.up(
        store=store,
        lake=lake,
        limits=options.read_limits(limit).model_dump(exclude_unset=True),
        options=arguments or (),
        token=token,
        port=port,
        gateways=gateways,
        labels=options.read_pairs(labels, "--label", "KEY=VALUE"),
        cpus=cpus,
        memory_mb=memory_mb,
        workers=workers,
        lost_after_s=lost_after_s,
        name=name,
        address=address,
    )
    made = {} if token else {"token": started.token}
    if store is None:
        warn("Note: with no --store, an episode ends unscored if its node is lost.")
    if as_json:
        print_json({"url": started.url, **made, **started.status().model_dump()})
        return
    _print(started.status())
    if made:
        say(f"Clients need its token: export ENVSERVER_TOKEN={started.token}")


@fleet.command()
def status(
    name: Name = cluster.NAME, address: Address = None, as_json: options.Json = False
) -> None:
    """Show the gateways' addresses, and each node's state and load."""
    (print_json if as_json else _print)(_connect(name, address).status())


@fleet.command()
def drain(
    node: Annotated[str, typer.Argument(help="Its address, or its Ray id.")],
    wait: Annotated[bool, typer.Option(help="Until it has no episode left.")] = True,
    name: Name = cluster.NAME,
    address: Address = None,
    as_json: options.Json = False,
) -> None:
    """Have a node hand over its episodes, or with no store finish them, and stop serving."""
    running = _connect(name, address)
    running.drain(node, wait=wait)
    (print_json if as_json else _print)(running.status())


@fleet.command()
def down(name: Name = cluster.NAME, address: Address = None, as_json: options.Json = False) -> None:
    """Stop the servers and the gateways. The Ray cluster goes on."""
    _connect(name, address).down()
    print_json({"name": name}) if as_json else say("The fleet is down.")


def _connect(name: str, address: str | None) -> Fleet:
    reserve_standard_output()  # Ray prints the cluster's warnings there
    return cluster.connect(name, address)


def _print(status: FleetStatus) -> None:
    width = max([len("Node"), *(len(node.address) for node in status.nodes)])
    say(f"{'Node':{width}}  {'State':8}  {'Episodes':>13}  {'Ended':>9}")
    for node in status.nodes:
        load = f"{node.episodes} of {node.max_episodes}"
        row = f"{node.address:{width}}  {node.state:8}  {load:>13}  {node.ended:>9}"
        say(f"{row}  {node.problem or ''}".rstrip())
    if not status.nodes:
        say("No node that has a CPU and the labels has joined yet.")
    say(f"Serving at {', '.join(status.urls) or 'no address'}. {status.problem or ''}".rstrip())
