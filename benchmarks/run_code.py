"""Python requests a second at `/run_code`, beside a SandboxFusion server on the same machine."""

import argparse
import asyncio
import functools
import tempfile
from pathlib import Path

import aiohttp
import uvloop

from benchmarks.comparison import compare
from benchmarks.server import running_server

CLIENTS, REQUESTS_EACH = 8, 25
SUM = "print(sum(map(int, input().split())))"
SCRIPTS = {
    "A script with no imports": SUM,
    "A script with common imports": f"import collections, json, math, random, re, typing\n{SUM}",
    "A script that writes a file": f"open('a', 'w').close()\n{SUM}",
}


async def _round(http: aiohttp.ClientSession, url: str, code: str) -> int:
    async def client() -> None:
        for number in range(REQUESTS_EACH):
            body = {"code": code, "language": "python", "stdin": f"{number} 1\n"}
            async with http.post(f"{url}/run_code", json=body | {"memory_limit_MB": 1024}) as reply:
                said = await reply.json()
            if said["run_result"]["stdout"] != f"{number + 1}\n":
                raise RuntimeError(f"{url} answered wrongly: {said}")

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return CLIENTS * REQUESTS_EACH


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run_code", description=__doc__)
    parser.add_argument("peer", help="SandboxFusion's address, such as http://127.0.0.1:8080")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        running_server(Path(folder)) as ours,
    ):
        # verl opens a connection for each request.
        connector = aiohttp.TCPConnector(force_close=True)
        async with aiohttp.ClientSession(connector=connector) as http:
            for name, code in SCRIPTS.items():
                sides = (
                    functools.partial(_round, http, url, code) for url in (ours.url, options.peer)
                )
                rates = await compare(next(sides), next(sides), options.rounds)
                print(f"{name}: {rates.summary(as_rate=True)}", flush=True)


uvloop.run(main())
