"""The address rule as a pure function, and the proxy against the test's own listeners."""

import asyncio
import contextlib
import os
import socket
from ipaddress import IPv4Address, ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from envserver import Task
from envserver.sandbox import SandboxLimits, SandboxSpec, start_sandbox
from envserver.sandbox.backends import backend_class
from envserver.sandbox.network import proxy
from envserver.sandbox.network.rules import AllowList, is_public
from tests.sandbox.support import output, python, read_all, read_until
from tests.web import ADDRESS, serving_folder

# These are only compared. Nothing is sent to any of them.
PUBLIC = ip_address("93.184.215.14")
NOT_PUBLIC = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1
    192.0.0.192 168.63.129.16 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00:ec2::254
    fec0::1 ff02::1 ::ffff:10.0.0.1 ::127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_no_name_leads_to_a_private_address_unless_that_is_listed(address):
    address = ip_address(address)
    assert not AllowList(["*", "a.example"]).may_connect("a.example", address, 80)
    assert not AllowList(["*"]).may_look_up(str(address), 80)
    plain = getattr(address, "ipv4_mapped", None) or address
    assert AllowList([str(plain)]).may_connect("a.example", address, 80)


@pytest.mark.parametrize(
    ("entry", "host", "port", "allowed"),
    [
        ("a.example", "a.example", 1, True),
        ("A.Example.", "a.EXAMPLE.", 443, True),
        ("a.example", "b.a.example", 443, False),
        ("a.example", "a.example.evil", 443, False),
        ("*.example", "a.b.example", 443, True),
        ("*.example", "example", 443, False),
        ("*.example", "evilexample", 443, False),
        ("a.example:443", "a.example", 80, False),
        ("*:443", "any.example", 443, True),
        ("a.example", str(PUBLIC), 443, False),
        ("93.184.0.0/16:80", str(PUBLIC), 80, True),
        ("93.184.0.0/16:80", str(PUBLIC), 81, False),
    ],
)
def test_names_and_ports(entry, host, port, allowed):
    rules = AllowList([entry])
    assert rules.may_look_up(host, port) == allowed
    assert rules.may_connect(host, PUBLIC, port) == allowed


def test_a_listed_range_does_not_let_any_name_be_looked_up():
    rules = AllowList(["10.0.0.0/8", "[::1]:80"])
    assert not rules.may_look_up("secret.evil.example", 80)
    assert [rules.may_look_up("::1", port) for port in (80, 81)] == [True, False]


@settings(derandomize=True, max_examples=300, database=None)
@given(st.integers(0, 2**32 - 1).map(IPv4Address))
def test_an_address_is_no_more_public_in_disguise(address):
    anything = AllowList(["*"])
    for disguise in (f"::ffff:{address}", f"64:ff9b::{address}"):
        assert anything.may_connect("a", ip_address(disguise), 80) == is_public(address)


@pytest.mark.parametrize("entry", ["", "http://a.example", "a.example/b", "a*b", "a:0", "1.2.3"])
def test_a_task_with_a_malformed_host_is_refused(entry):
    with pytest.raises(ValidationError, match="is no host"):
        Task(id="a", prompt="", allowed_hosts=[entry])


@pytest.fixture
async def allowing(request, tmp_path, images, provide):
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(provide(name := getattr(request, "param", "namespace")))
        backend = backend_class(name)(tmp_path / "sandboxes", [], images)
        stack.callback(backend.close)

        async def allowing(*hosts):
            spec = SandboxSpec(allowed_hosts=hosts)
            sandbox = await start_sandbox(backend, SandboxLimits(), spec=spec)
            return await stack.enter_async_context(sandbox)

        yield allowing


@pytest.fixture
def names(monkeypatch):
    """Stands in for DNS, and lists what was asked. Every name leads to the test's own listeners."""
    asked, resolve = [], socket.getaddrinfo

    def getaddrinfo(host, *arguments):
        asked.append(host)
        return resolve(ADDRESS, *arguments)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return asked


async def ask(sandbox, request):
    stream = await sandbox.connect(proxy.PORT)
    with contextlib.closing(stream):
        await stream.write(request)
        return await read_all(stream)


@pytest.mark.parametrize("allowing", ["namespace", "process", "chroot"], indirect=True)
async def test_ordinary_programs_find_the_proxy(allowing, tmp_path):
    (tmp_path / "large").write_bytes(os.urandom(3 << 20))
    fetch = (
        "import sys, urllib.request as r; open('got', 'wb').write(r.urlopen(sys.argv[1]).read())"
    )
    with serving_folder(tmp_path) as (host, _):
        sandbox = await allowing(host)
        await output(sandbox, python(fetch, f"http://{host}/large"))
        assert (await (await allowing()).run(python(fetch, f"http://{host}/large"))).exit_code
    assert await sandbox.read_file("got") == (tmp_path / "large").read_bytes()


async def test_a_tunnel_carries_bytes_both_ways_and_half_closes(allowing):
    async def reverse(reader, writer):
        writer.write((await reader.read())[::-1])
        writer.close()

    async with await asyncio.start_server(reverse, ADDRESS, 0) as server:
        host = f"{ADDRESS}:{server.sockets[0].getsockname()[1]}"
        stream = await (await allowing(host)).connect(proxy.PORT)
        await stream.write(f"CONNECT {host} HTTP/1.1\r\n\r\nearly ".encode())
        assert await read_until(stream, b"\r\n\r\n") == b"HTTP/1.1 200 Connected\r\n\r\n"
        await stream.write(data := os.urandom(1 << 20))
        stream.end_input()
        assert await read_all(stream) == (b"early " + data)[::-1]


async def test_a_request_keeps_its_version_headers_and_body_but_not_the_proxys_headers(allowing):
    async def echo(reader, writer):
        writer.write(await reader.readuntil(b"body"))
        writer.close()

    async with await asyncio.start_server(echo, ADDRESS, 0) as server:
        host = f"{ADDRESS}:{server.sockets[0].getsockname()[1]}"
        rest = "X-Mine: a\r\nContent-Length: 4\r\n\r\nbody"
        request = f"POST http://{host}/p?q HTTP/1.0\r\nProxy-Authorization: secret\r\n{rest}"
        seen = (await ask(await allowing(host), request.encode())).decode()
    assert seen == f"POST /p?q HTTP/1.0\r\nHost: {host}\r\nConnection: close\r\n{rest}"


async def test_a_name_is_judged_by_its_address_and_resolved_once(allowing, names, tmp_path):
    with serving_folder(tmp_path) as (host, requests):
        name = host.replace(ADDRESS, "a.example")
        request = f"GET http://{name}/ HTTP/1.1\r\nHost: b.example\r\n\r\n".encode()
        names.clear()
        assert b"not in this task's allowed" in await ask(await allowing("b.example"), request)
        assert names == []
        assert b"has a private address" in await ask(await allowing("a.example"), request)
        assert requests == []
        names.clear()
        assert b"200 OK" in await ask(await allowing("a.example", ADDRESS), request)
    assert names == ["a.example"]
    assert requests[0].get_all("Host") == [name]


@pytest.mark.parametrize(
    "request_",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\xff\x00\r\n\r\n",
        b"CONNECT a.example HTTP/1.1\r\n\r\n",
        b"CONNECT a.example:99999 HTTP/1.1\r\n\r\n",
        b"GET http://[/ HTTP/1.1\r\n\r\n",
        b"GET file:///etc/passwd HTTP/1.1\r\n\r\n",
        b"GET http://a.example/ HTTP/1.1\r\nHost: a.example\r\nA: b\nHost: b.example\r\n\r\n",
        b"GET http://a.example/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        b"a" * proxy.MAX_HEAD_BYTES,
    ],
    ids=len,
)
async def test_nonsense_is_refused_and_the_proxy_goes_on(allowing, names, request_):
    sandbox = await allowing("a.example")
    for _ in range(2):
        assert (await ask(sandbox, request_)).startswith(b"HTTP/1.1 400")
    assert names == []


async def test_slots_are_given_back_and_closing_leaves_no_task(allowing):
    with socket.create_server((ADDRESS, 0)) as closed:
        host = f"{ADDRESS}:{closed.getsockname()[1]}"
    before = asyncio.all_tasks()
    sandbox = await allowing(host)
    asking = (ask(sandbox, f"CONNECT {host} HTTP/1.1\r\n\r\n".encode()) for _ in range(100))
    assert {answer[:12] for answer in await asyncio.gather(*asking)} == {b"HTTP/1.1 502"}
    await sandbox.connect(proxy.PORT)
    await sandbox.close()
    await asyncio.sleep(0.05)
    assert asyncio.all_tasks() <= before
