"""The round trip of a `bash` step of `true`, beside a local `bash -c true` and SWE-ReX's shell."""

import functools
import secrets
import shutil
import subprocess
import time

import httpx

from benchmarks.comparison import Comparison, compare_times
from benchmarks.peers import answering, require_package
from benchmarks.server import Client, connected

# Under the default budget of an episode.
STEPS = 90
EPISODES = 5
SWE_REX_STEPS = 10


async def beside_local_bash(url: str, rounds: int) -> Comparison:
    bash = shutil.which("bash") or "bash"

    async def peer() -> float:
        started = time.perf_counter()
        for _ in range(EPISODES * STEPS):
            subprocess.run([bash, "-c", "true"], capture_output=True, check=True)
        return (time.perf_counter() - started) / (EPISODES * STEPS)

    return await compare_times(functools.partial(_step_s, url), peer, rounds)


async def beside_swe_rex(url: str, rounds: int) -> Comparison:
    require_package("swerex")
    token = secrets.token_hex()
    arguments = ("-m", "swerex", "--host=127.0.0.1", "--port={port}", f"--auth-token={token}")
    with (
        answering(*arguments) as server,
        httpx.Client(base_url=server.url, headers={"X-API-Key": token}, trust_env=False) as http,
    ):
        http.post("/create_session", json={"session_type": "bash"}).raise_for_status()
        action = {"action_type": "bash", "command": "true"}

        async def peer() -> float:
            started = time.perf_counter()
            for _ in range(SWE_REX_STEPS):
                result = http.post("/run_in_session", json=action).json()
                if result["exit_code"] != 0:
                    raise RuntimeError(result)
            return (time.perf_counter() - started) / SWE_REX_STEPS

        return await compare_times(functools.partial(_step_s, url), peer, rounds)


async def run_true(client: Client) -> None:
    step = await client.call("bash", command="true")
    if step["observation"]["result"]["exit_code"] != 0:
        raise RuntimeError(step["observation"])


async def _step_s(url: str) -> float:
    seconds = 0.0
    async with connected(url) as client:
        for _ in range(EPISODES):
            await client.reset()
            await run_true(client)  # which starts the sandbox
            started = time.perf_counter()
            for _ in range(STEPS):
                await run_true(client)
            seconds += time.perf_counter() - started
    return seconds / (EPISODES * STEPS)
