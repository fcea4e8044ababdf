"""Says where the episode or snapshot that a secret names is, for a gateway."""

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.manager import EpisodeManager
from envserver.episodes.recovery.keys import digest_of, key_for
from envserver.replication.replicator import StoreReplicator
from envserver_protocol.fleet import Search, Whereabouts


async def whereabouts(
    manager: EpisodeManager, loaded: LoadedEnvironment, search: Search
) -> Whereabouts:
    """A key that only the store has is noted here, since its episode may come here next."""
    member, replicator = manager.member, manager.replicator
    assert member is not None
    if search.kind == "snapshot":
        is_here = manager.services.snapshots.has(search.secret)
        return Whereabouts(known=True, site=member.folder_id) if is_here else Whereabouts()

    key = key_for(search.kind, loaded.name, search.secret)
    trajectory_id = manager.keys.find(key)
    if isinstance(replicator, StoreReplicator) and (
        stored := await replicator.registry.find(digest_of(key))
    ):
        if stored != trajectory_id:
            manager.keys.replace(key, stored)
        if replica := await replicator.registry.read(stored):
            header = replica.header
            return Whereabouts(
                known=True, member=header.member, site=header.site, is_free=header.is_free
            )
    if trajectory_id is None:
        return Whereabouts()
    holder = member.id if manager.live_episode(trajectory_id) else None
    return Whereabouts(known=True, member=holder, site=member.folder_id)
