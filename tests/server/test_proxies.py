"""Behind a proxy: who needs a token, and whose pages may call."""

import asyncio

import pytest
import websockets

PAGE = "https://play.example.com"
TOKEN = {"authorization": "Bearer secret"}
OWN_PAGES = [
    {"origin": PAGE, "x-forwarded-host": "play.example.com"},
    {"origin": PAGE, "x-forwarded-host": "Play.Example.com:443, inner.example.com"},
    {"origin": PAGE, "forwarded": 'for=192.0.2.1;Host="play.example.com";proto=https, host=inner'},
    {"origin": PAGE, "sec-fetch-site": "same-origin"},
    {"origin": f"{PAGE}:8443", "x-forwarded-host": "play.example.com", "x-forwarded-port": "8443"},
]
FOREIGN_PAGES = [
    {"origin": PAGE},
    {"origin": "null", "x-forwarded-host": ""},
    {"origin": "https://other.example.com", "x-forwarded-host": "play.example.com"},
    {"origin": f"{PAGE}:8443", "x-forwarded-host": "play.example.com"},
    {"origin": PAGE, "sec-fetch-site": "same-site"},
    {"origin": PAGE, "sec-fetch-site": "cross-site", "x-forwarded-host": "play.example.com"},
]


async def admits(server, headers):
    status = (await server.http.post("/num_tasks", headers=headers)).status_code
    try:
        await server.connect(additional_headers=headers)
    except websockets.InvalidStatus as error:
        assert error.response.status_code == status == 403  # noqa: PT017
        return False
    assert status == 200
    return True


@pytest.mark.parametrize("access", [{"token": "secret"}, {"public": True}])
async def test_the_servers_own_page_may_call_through_a_proxy_and_no_other(start_server, access):
    server = await start_server(**access, client_rate=1000)
    for headers in OWN_PAGES + FOREIGN_PAGES:
        assert await admits(server, headers | TOKEN) == (headers in OWN_PAGES), headers


async def test_only_a_trusted_proxy_is_believed(start_server, monkeypatch):
    monkeypatch.setenv("FORWARDED_ALLOW_IPS", "10.0.0.0/8")
    server = await start_server("secret")
    for headers in OWN_PAGES:
        assert not await admits(server, headers | TOKEN | {"x-forwarded-for": "10.0.0.1"})


async def test_a_space_knows_its_own_names(start_server, monkeypatch):
    monkeypatch.setenv("SPACE_HOST", "me-env.example.com,play.example.com")
    server = await start_server("secret")
    assert await admits(server, {"origin": PAGE} | TOKEN)
    assert not await admits(server, {"origin": "https://you-env.example.com"} | TOKEN)


async def test_with_no_token_nothing_that_came_through_a_proxy_is_served(server):
    names = ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"]
    names += ["x-real-ip", "cf-connecting-ip", "true-client-ip", "x-original-forwarded-for"]
    for headers in [*({name: "127.0.0.1"} for name in names), *OWN_PAGES]:
        assert not await admits(server, headers)
        assert "--token" in (await server.http.get("/web/lake/", headers=headers)).text


async def test_a_proxy_that_adds_no_header_is_known_by_its_old_http(server):
    """As nginx with only `proxy_pass`."""
    url = server.http.base_url
    reader, writer = await asyncio.open_connection(url.host, url.port)
    writer.write(b"GET /web/lake/ HTTP/1.0\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
    assert b"--token" in await reader.read()
    writer.close()
