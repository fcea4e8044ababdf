"""Keeps episodes in a store that several machines share, so that they outlive their own.

`StoreReplicator` implements the episodes' `Replicator`, and a `ReplicaWriter` publishes one episode
before each reply. `EpisodeRegistry` finds episodes in the store and takes them over.
`docs/fleet.md` has the layout, and the rule by which only one machine can write.
"""
