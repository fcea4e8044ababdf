"""What it costs a gateway to place an episode, among simulated nodes."""

import asyncio
import pickle
import statistics
import time

from envserver.fleet.queue import Queue
from envserver.fleet.roster import Roster
from envserver_protocol.fleet import MemberStatus

SIZES = (10, 100, 1000)
PLACEMENTS = 10_000
SLOTS = 1024
IMAGES = 50
ROUNDS = 9


def _reports(nodes: int, polls: int) -> list[MemberStatus]:
    """Each node holds five of the images."""
    counts = dict.fromkeys(("episodes", "parked", "sandboxes", "warm", "queued"), 0)
    return [
        MemberStatus(
            id=f"{node:08x}",
            site=f"{node:016x}",
            url=f"http://10.0.{node // 256}.{node % 256}:8000",
            polls=polls,
            arrivals=polls * PLACEMENTS,
            free=SLOTS,
            slots=SLOTS,
            images=[f"image {(node * 5 + n) % IMAGES}" for n in range(5)],
            counts=counts,
        )
        for node in range(nodes)
    ]


async def _measure(roster: Roster, nodes: int, polls: int) -> tuple[float, float]:
    """Seconds of CPU for a placement, and for reading a new list as Ray delivers it."""
    delivered, queue = pickle.dumps(_reports(nodes, polls)), Queue(roster, wait_s=1)
    started = time.process_time()
    roster.update(pickle.loads(delivered))
    updated = time.process_time()
    for number in range(PLACEMENTS):
        await queue.wait_for_slot("a client", f"image {number % IMAGES}" if number % 2 else None)
    return (time.process_time() - updated) / PLACEMENTS, updated - started


async def main() -> None:
    rosters = {nodes: Roster() for nodes in SIZES}
    rounds = [
        {nodes: await _measure(roster, nodes, polls) for nodes, roster in rosters.items()}
        for polls in range(1, ROUNDS + 1)
    ]
    for nodes in SIZES:
        placing, updating = map(statistics.median, zip(*(r[nodes] for r in rounds), strict=True))
        ratios = sorted(each[nodes][0] / each[SIZES[0]][0] for each in rounds)
        print(
            f"{nodes} nodes: a placement {placing * 1e6:.1f} us, {statistics.median(ratios):.2f} "
            f"times that of {SIZES[0]} ({ratios[0]:.2f} to {ratios[-1]:.2f}); "
            f"a new list {updating * 1e3:.2f} ms"
        )


if __name__ == "__main__":
    asyncio.run(main())
