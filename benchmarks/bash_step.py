"""The round trip of a `bash` step of `true`, beside a local `bash -c true`."""

import shutil
import subprocess

from benchmarks.comparison import Comparison, compare
from benchmarks.server import connected

# Under the default budget of an episode.
STEPS = 90
EPISODES = 5


async def bash_step(url: str, rounds: int) -> Comparison:
    bash = shutil.which("bash") or "bash"

    async def ours() -> int:
        async with connected(url) as client:
            for _ in range(EPISODES):
                await client.reset()
                for _ in range(STEPS):
                    step = await client.call("bash", command="true")
                    if step["observation"]["result"]["exit_code"] != 0:
                        raise RuntimeError(step["observation"])
        return EPISODES * STEPS

    async def peer() -> int:
        for _ in range(EPISODES * STEPS):
            subprocess.run([bash, "-c", "true"], capture_output=True, check=True)
        return EPISODES * STEPS

    return await compare(ours, peer, rounds)
