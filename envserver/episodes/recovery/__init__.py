"""Keeps on disk what a resume or a fork needs.

An `EpisodeDirectory` has an episode's files and `Lease`, and its lock decides who owns the episode.
`Keys` finds episodes by their secrets. `Snapshots` share read-only `Layers` of files.
"""
