"""A fleet on a Ray cluster, as a command or a training job handles it."""

import contextlib
import importlib.util
import os
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import ValidationError

from envserver.episodes.limits import Limits
from envserver.fleet.settings import NAMESPACE, FleetStatus, NodeStatus, Settings
from envserver.storage.locations import normalised
from envserver_protocol.errors import EnvserverError
from envserver_protocol.problems import describe_problems

NAME = "default"
PORT = 8000
LOST_AFTER_S = 10
START_WITHIN_S = 900
POLL_S = 0.25
OWN_OPTIONS = ("--lake", "--limit", "--port", "--store", "--token", "--workers")

Location = str | os.PathLike[str]


class Fleet:
    """From `up` or `connect`. It outlives this process, unless a `with` block ends it."""

    def __init__(self, controller: Any) -> None:
        self._controller = controller
        self._is_down = False
        self.token: str = self._ask("token")

    @property
    def url(self) -> str:
        """Of the gateway on the head node."""
        return self._once(lambda status: bool(status.urls), START_WITHIN_S).urls[0]

    def status(self) -> FleetStatus:
        status: FleetStatus = self._ask("status")
        return status

    def drain(self, node: str, *, wait: bool = True) -> None:
        """Have a node give up its episodes and stop serving. Name it by its address or its id."""
        nodes = self.status().nodes
        chosen = {each.node_id for each in nodes if node in (each.address, each.node_id)}
        if not chosen:
            addresses = ", ".join(each.address for each in nodes) or "none"
            raise EnvserverError(f"The fleet has no node {node!r}. Its nodes are: {addresses}.")
        for node_id in chosen:
            self._ask("drain", node_id)

        def is_done(status: FleetStatus) -> bool:
            return all(n.state == "drained" for n in status.nodes if n.node_id in chosen)

        if wait:
            self._once(is_done, float("inf"))

    def down(self) -> None:
        """Stop every server as SIGTERM does, and free what was reserved."""
        if not self._is_down:
            self._ask("stop")
            _ray().kill(self._controller)
            self._is_down = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    def _wait_until_serving(self) -> None:
        def is_settled(status: FleetStatus) -> bool:
            has_gateway = bool(status.urls or status.problem)
            return has_gateway and all(node.state != "starting" for node in status.nodes)

        status = self._once(is_settled, START_WITHIN_S)
        if not status.urls:
            raise EnvserverError(f"The gateway did not start. {status.problem}")
        if status.nodes and all(node.state == "failed" for node in status.nodes):
            raise EnvserverError(_trouble_of(status.nodes[0]))

    def _once(self, holds: Callable[[FleetStatus], bool], within_s: float) -> FleetStatus:
        deadline = time.monotonic() + within_s
        while not holds(status := self.status()):
            if time.monotonic() > deadline:
                raise EnvserverError(f"The fleet has not started within {within_s:g} s.")
            time.sleep(POLL_S)
        return status

    def _ask(self, method: str, *arguments: object) -> Any:
        ray = _ray()
        try:
            return ray.get(getattr(self._controller, method).remote(*arguments))
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or str(error).strip().partition("\n")[0]
            raise EnvserverError(f"The fleet does not answer. {cause}") from error


def up(
    *environments: Location,
    store: Location | None = None,
    lake: Location | None = None,
    limits: Mapping[str, float] | None = None,
    options: Sequence[str] = (),
    token: str | None = None,
    port: int = PORT,
    gateways: Literal["head", "all"] = "head",
    labels: Mapping[str, str] | None = None,
    cpus: float | None = None,
    memory_mb: int | None = None,
    workers: int | None = None,
    lost_after_s: float = LOST_AFTER_S,
    name: str = NAME,
    address: str | None = None,
) -> Fleet:
    """Serve on each chosen node of a Ray cluster, now and as more join.

    It returns once the nodes that are there have started, and raises EnvserverError if all fail.

    Args:
        store: A shared folder or s3://BUCKET/PREFIX, through which episodes outlive their node.
        lake: By default `lake` in the store.
        limits: As for `serve --limit`. They hold for each server process.
        options: More options of `envserver serve`, such as `["--tasks", "tasks.jsonl"]`.
        token: By default ENVSERVER_TOKEN, or else a new one.
        labels: Only nodes with these Ray labels serve.
        cpus, memory_mb: What to reserve on each node. By default half of what it has.
        workers: Server processes on each node. By default one for every four reserved CPUs.
        lost_after_s: How long a node may be silent before its episodes go elsewhere.
        address: Of the cluster, unless this process has joined it. By default Ray finds it.
    """
    _check(options)
    store = store and normalised(store)
    lake = lake or (store and f"{store}/lake")
    arguments = [*(os.fspath(each) for each in environments), *options]
    arguments += [f"--limit={limit}={value}" for limit, value in (limits or {}).items()]
    arguments += [f"--store={store}"] if store else []
    arguments += [f"--lake={normalised(lake)}"] if lake else []
    try:
        settings = Settings(
            name=name,
            arguments=arguments,
            folder=os.getcwd(),
            token=token or os.environ.get("ENVSERVER_TOKEN") or secrets.token_urlsafe(24),
            limits=Limits.model_validate(limits or {}),
            port=port,
            gateways=gateways,
            labels=dict(labels or {}),
            cpus=cpus,
            memory_mb=memory_mb,
            workers=workers,
            lost_after_s=lost_after_s,
        )
    except ValidationError as error:
        raise EnvserverError(f"Bad setting. {describe_problems(error.errors())}.") from None
    fleet = Fleet(_start_controller(settings, address))
    try:
        fleet._wait_until_serving()
    except BaseException:
        with contextlib.suppress(EnvserverError):
            fleet.down()
        raise
    return fleet


def connect(name: str = NAME, address: str | None = None) -> Fleet:
    """The fleet that is up."""
    try:
        return Fleet(_joined(address).get_actor(name, NAMESPACE))
    except ValueError:
        raise EnvserverError(f"No fleet named {name!r} is up. `fleet up` starts one.") from None


def _check(options: Sequence[str]) -> None:
    """A server would take these without a word, and then disagree with its gateway."""
    if isinstance(options, str):
        raise EnvserverError('options is a list of words, such as ["--tasks", "tasks.jsonl"].')
    for flag in (str(each).partition("=")[0] for each in options):
        if flag in ("--host", "--public"):
            raise EnvserverError(
                f"A fleet takes no {flag}. It listens on each node's address, with a token."
            )
        if flag in OWN_OPTIONS:
            raise EnvserverError(f"Leave {flag} out of options: `up` has an argument for it.")


def _start_controller(settings: Settings, address: str | None) -> Any:
    ray = _joined(address)
    from envserver.fleet.controller import HEAD, Controller

    controller = ray.remote(Controller).options(
        name=settings.name,
        namespace=NAMESPACE,
        lifetime="detached",
        num_cpus=0,
        resources={HEAD: 0.001},
        max_restarts=-1,
        max_task_retries=3,
    )
    try:
        return controller.remote(settings)
    except ValueError as error:
        raise EnvserverError(
            f"A fleet named {settings.name!r} is up already. Take it down, or choose another name."
        ) from error


def _trouble_of(node: NodeStatus) -> str:
    return f"The server on {node.address} did not start. {node.problem}"


def _joined(address: str | None) -> Any:
    """It never starts a cluster of its own, which would end with this process."""
    ray = _ray()
    if not ray.is_initialized():
        try:
            wanted = address or os.environ.get("RAY_ADDRESS") or "auto"
            ray.init(wanted, namespace=NAMESPACE, logging_level="error", log_to_driver=False)
        except (ConnectionError, ValueError) as error:
            raise EnvserverError(
                "No Ray cluster was found. Start one with `ray start --head`, or give its address."
            ) from error
    return ray


def _ray() -> Any:
    if importlib.util.find_spec("ray") is None:
        raise EnvserverError("A fleet needs Ray. In envserver's folder, run: pip install '.[ray]'")
    return importlib.import_module("ray")
