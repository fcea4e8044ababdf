"""What a server runs now and then, in a process of its own: `python -m` this, with its options."""

import contextlib
import os
import sys
from pathlib import Path

from envserver.journal import Journal
from envserver.lake.location import lake_of
from envserver.lake.store.compaction import Compactor
from envserver.lake.store.files import Store
from envserver.lake.store.moving import move
from envserver.lake.store.reading import Reader
from envserver_protocol.errors import EnvserverError


def keep_up(data: Path, store: Store, quiet_s: float) -> None:
    """Does nothing while another on this machine is at it."""
    with contextlib.suppress(BlockingIOError), store.turn_to_write(data, wait=False) as scratch:
        move(journal_with_listing(data, store), store, scratch, quiet_s)
        Compactor(store, scratch).tidy()


def journal_with_listing(data: Path, store: Store) -> Journal:
    """For many reads, with one look at the lake."""
    reader = Reader(store)
    reader.take_listing(store.segments())
    return Journal(data, reader)


if __name__ == "__main__":
    os.nice(10)
    try:
        keep_up(Path(sys.argv[1]), Store(lake_of(Path(sys.argv[1]))), float(sys.argv[2]))
    except EnvserverError as error:
        sys.exit(f"{error} The episodes stay in the journal.")
