"""What a request's headers tell of a proxy that it came through."""

import os
import re

from starlette.datastructures import Headers

_TRACES = re.compile(
    r"via|(x-)?forwarded(-.+)?|x-original-.+|x-envoy-.+|tailscale-.+"
    r"|(.+-)?(real|client|connecting)-ip"
)
_FORWARDED_HOST = re.compile(r'(?:^|;)\s*host="?([^";]+)', re.IGNORECASE)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def trusted_proxies() -> str:
    return os.environ.get("FORWARDED_ALLOW_IPS", "127.0.0.1,::1")


def space_hosts() -> list[str]:
    """The names under which the Hub shows this Space, if we are one."""
    return os.environ.get("SPACE_HOST", "").replace(",", " ").split()


def came_through_proxy(headers: Headers) -> bool:
    return any(map(_TRACES.fullmatch, headers.keys()))


def is_page_behind_proxy(headers: Headers) -> bool:
    """Whether the `Origin` is the address at which the browser has reached the proxy."""
    # No page can set this. Browsers leave it out over plain HTTP, and some do on WebSockets.
    if site := headers.get("sec-fetch-site"):
        return site == "same-origin"

    def first(name: str) -> str:
        """Each further proxy adds its own value."""
        return headers.get(name, "").partition(",")[0].strip()

    hosts = [first("host"), first("x-forwarded-host"), *_FORWARDED_HOST.findall(first("forwarded"))]
    if port := first("x-forwarded-port"):
        hosts += [f"{host}:{port}" for host in hosts]
    scheme, _, page = headers["origin"].lower().partition("://")
    default_port = _DEFAULT_PORTS.get(scheme, "")
    names = {host.lower().removesuffix(default_port) for host in (*hosts, *space_hosts()) if host}
    return page in names
