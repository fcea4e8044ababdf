"""Python requests a second at `/run_code`, beside a SandboxFusion server on the same machine.

That server isolates nothing, so keep it on loopback. To start it, with Python 3.11:

    git clone https://github.com/bytedance/SandboxFusion && cd SandboxFusion && git checkout 469de08
    mkdir -p docs/build conda/condabin conda/bin
    /usr/bin/python3 -m venv conda/server
    /usr/bin/python3 -m venv --without-pip conda/runtime
    echo "PATH=$PWD/conda/runtime/bin:\\$PATH" > conda/bin/activate
    conda/server/bin/pip install 'pydantic<2.7' fastapi==0.103.2 'uvicorn[standard]==0.25.0' \\
        'structlog<24' psutil aiofiles aiohttp tenacity 'databases[aiomysql,aiosqlite]' \\
        'transformers<5'
    SHLVL=2 conda/server/bin/uvicorn sandbox.server.server:app --host 127.0.0.1 --port 8080 \\
        --workers $(nproc) > /dev/null

Two things there keep it from being measured unfairly. It gives each script's bash a socket for its
input, and with a lower SHLVL bash then runs ~/.bashrc, as it would under ssh. And it runs the first
`python` on the PATH after `conda/bin/activate`: here the system's, with no packages and no wrapper
such as pyenv's. Use an idle machine, since other work slows that server more than ours.
"""

import argparse
import asyncio
import functools
import secrets
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import uvloop

from benchmarks.comparison import compare
from benchmarks.server import running_server

CLIENTS, ROUND_S = 8, 2
SCRIPTS = {
    "A script with no imports": "",
    "A script with common imports": "import collections, json, math, random, re, typing",
    "A script that writes a file": "open('a', 'w').close()",
}
# SandboxFusion waits only 0.1 ms for a program's output, and sometimes misses it.
_empty_replies: Counter[str] = Counter()


async def _ask(http: aiohttp.ClientSession, url: str, start: str) -> None:
    """No two requests have the same code or input, so no cache can answer one."""
    a, b = secrets.randbits(60), secrets.randbits(60)
    body = {"code": f"{start}\nprint({a} + int(input()))", "language": "python", "stdin": f"{b}\n"}
    limits = {"memory_limit_MB": 1024, "run_timeout": 60}
    async with http.post(f"{url}/run_code", json=body | limits) as reply:
        said = await reply.json()
    if said.get("status") != "Success" or said["run_result"]["stdout"] not in (f"{a + b}\n", ""):
        raise RuntimeError(f"{url} answered wrongly: {said}")
    _empty_replies[url] += not said["run_result"]["stdout"]


async def _round(http: aiohttp.ClientSession, url: str, start: str) -> int:
    async def client() -> int:
        answered = 0
        while time.monotonic() < end:
            await _ask(http, url, start)
            answered += 1
        return answered

    end = time.monotonic() + ROUND_S
    return sum(await asyncio.gather(*(client() for _ in range(CLIENTS))))


async def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.run_code",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("peer", help="SandboxFusion's address, such as http://127.0.0.1:8080")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        running_server(Path(folder)) as ours,
    ):
        # verl opens a connection for each request.
        connector = aiohttp.TCPConnector(force_close=True)
        async with aiohttp.ClientSession(connector=connector) as http:
            for name, start in SCRIPTS.items():
                mine = functools.partial(_round, http, ours.url, start)
                theirs = functools.partial(_round, http, options.peer, start)
                rates = await compare(mine, theirs, options.rounds)
                print(f"{name}: {rates.summary(as_rate=True)}", flush=True)
    if _empty_replies[ours.url]:
        sys.exit(f"{_empty_replies[ours.url]} of our replies had no output.")
    print(f"The peer's replies with no output, counted as answered: {_empty_replies[options.peer]}")


uvloop.run(main())
