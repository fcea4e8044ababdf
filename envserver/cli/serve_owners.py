"""The hidden command that a client runs when it is given no URL."""

import contextlib
import os
import socket
from collections.abc import AsyncIterator

from envserver.cli import options
from envserver.cli.options import DEFAULT_DATA
from envserver.cli.running import run_until_stopped
from envserver.episodes.manager import EpisodeManager, open_manager
from envserver.episodes.rewards import read_reward_settings
from envserver.tasks.choice import TaskChoice
from envserver.wrappers.host import Host

# Its owners decide how many episodes there are, and a queue could only deadlock their batch.
ROOM_FOR_ANY_BATCH = 1_000_000


def serve_owners(
    trust_tasks: options.TrustTasks = False,
    variables: options.Variables = None,
    addresses: options.Addresses = None,
    rewards: options.Rewards = None,
    limit: options.LimitSettings = None,
    backend: options.Backend = "auto",
    image: options.Image = None,
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    lake: options.Lake = None,
) -> None:
    """Serve the processes that connect to the socket on standard input, until they are gone."""
    from envserver.server import private

    # Moved, so that closing it frees its name for the next server.
    owner_listener = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    limits = options.read_limits([f"max_episodes={ROOM_FOR_ANY_BATCH}", *(limit or ())])

    @contextlib.asynccontextmanager
    async def opening() -> AsyncIterator[EpisodeManager]:
        shaping = read_reward_settings(rewards)  # here, so that its owners hear of a mistake in it
        async with open_manager(
            [], data, backend, limits, image, images, rewards=shaping, lake=lake
        ) as manager:
            yield manager

    permitted = TaskChoice(
        variables=variables or (), addresses=addresses or (), data=data, trusted=trust_tasks
    )
    host = Host(data, backend, image, images, limits)
    serving = private.serve_owners(owner_listener, opening(), permitted, host)
    run_until_stopped(serving, stopping_is_normal=True)
