"""The server's own machine and data folder.

`HostDisk` watches the free space, `Faults` notes when the host has got in an episode's way, and
`Counters` counts endings.
"""
