"""Keeps episodes in a store that several machines share, so that each outlives its node.

`StoreReplicator` implements the episodes' `Replicator`, and a `ReplicaWriter` publishes one episode
before each reply. `EpisodeRegistry` finds episodes in the store and takes them over. A `Replica`
is one episode's series of `LogSegment`s, `LayerTransfer` moves its sandbox's files, and
`StoreCleaner` deletes what is no longer needed. A node is a data folder with its servers.
`docs/fleet.md` has the layout, and the rule by which only one node can write.
"""
