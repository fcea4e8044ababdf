"""`envserver doctor`"""

from typing import Annotated

import typer

from envserver.cli import options
from envserver.cli.diagnosis import Diagnosis, Finding, diagnose
from envserver.cli.options import DEFAULT_DATA
from envserver.cli.output import counted, print_json, say
from envserver.cli.running import run_until_stopped
from envserver.sandbox.backend import Capability
from envserver.sandbox.backends import backend_names

DEPENDS_ON_THE_HOST: dict[Capability, str] = {
    "root": "root inside",
    "network": "loopback, which the browser and harnesses need",
}


def doctor(
    backend: Annotated[
        str | None, typer.Option("--backend", help="Try only this one.", metavar="NAME")
    ] = None,
    data: options.Data = DEFAULT_DATA,
    as_json: options.Json = False,
) -> None:
    """Say what works here, and how to get the rest. Exits with 1 if no sandbox starts."""
    diagnosis = run_until_stopped(diagnose(data, [backend] if backend else backend_names()))
    if as_json:
        print_json(diagnosis)
    else:
        _print_diagnosis(diagnosis)
    raise typer.Exit(0 if diagnosis.can_serve else 1)


def _print_diagnosis(diagnosis: Diagnosis) -> None:
    say(f"envserver {diagnosis.version}, with {counted(diagnosis.cpus, 'CPU')} for grading\n")
    _print_finding("data folder", diagnosis.data)
    if host := diagnosis.host:
        say(f"{'weak' if host.losses else 'ok':4}  host: {host.name}.")
        for loss in host.losses:
            say(f"no      {loss.what} {loss.remedy}")
    for name, backend in diagnosis.backends.items():
        _print_finding(f"{name} backend", backend)
        if backend.available and not backend.isolates:
            say("weak    It does not isolate commands from the host, so `auto` never picks it.")
        for limit, enforcement in backend.limits.items():
            mark = "weak" if enforcement.shortfall else "ok"
            say(f"{mark:4}    {limit} limit: {enforcement.how}. {enforcement.shortfall}".rstrip())
        if offered := [capability for capability, found in backend.can.items() if found.available]:
            say(f"ok      offers {', '.join(offered)}.")
        for capability, words in DEPENDS_ON_THE_HOST.items():
            if (found := backend.can.get(capability)) and not found.available:
                say(f"no      {words}: {found.reason}")
    for name, environment in diagnosis.environments.items():
        _print_finding(f"{name} environment", environment)
    _print_finding("OpenEnv's library", diagnosis.openenv)


def _print_finding(subject: str, finding: Finding) -> None:
    say(f"{'ok' if finding.available else 'no':4}  {subject}: {finding.reason}")
