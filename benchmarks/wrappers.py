"""A wrapped environment's episodes as forks of a warm interpreter, beside a new one for each.

python -m benchmarks.wrappers gym:CartPole-v1,reward_range=0:500
"""

import argparse
import asyncio
import functools
from pathlib import Path
from typing import cast

from benchmarks.comparison import compare
from envserver.episodes.limits import Limits
from envserver.episodes.manager import open_manager
from envserver.lake.location import default_data_folder
from envserver.wrappers.building import LoadedWrapper
from envserver.wrappers.environment import Wrapped
from envserver.wrappers.host import Host
from envserver_protocol.requests import CallTool, Reset


async def measure(address: str, data: Path, rounds: int) -> str:
    loaded = LoadedWrapper(address, None, Host(data))
    engine = cast(type[Wrapped], loaded.definition)._engine
    if not engine.forks:
        return "It cannot run as a fork."
    example = engine.examples[0]
    async with open_manager([loaded], data, "auto", Limits()) as manager:

        async def play(*, forks: bool, episodes: int) -> int:
            engine.forks = forks
            for seed in range(episodes):
                episode = await manager.open_episode(loaded, Reset(seed=seed))
                await episode.step(CallTool(tool_name=example.tool, arguments=example.arguments))
                assert (await episode.finish()).reward is not None
            return episodes

        warm = functools.partial(play, forks=True, episodes=20)
        times = await compare(warm, functools.partial(play, forks=False, episodes=1), rounds)
    return f"An episode of one step, beside a new interpreter: {times.summary(as_rate=False)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("--data", type=Path, default=default_data_folder())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(asyncio.run(measure(options.address, options.data, options.rounds)))
