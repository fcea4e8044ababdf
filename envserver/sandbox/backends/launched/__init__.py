"""What the backends share that start their sandboxes through our launcher.

`LaunchedBackend` and `LaunchedHandle` are their bases, `Launcher` is the process, and `Cgroups`
holds the limits.
"""
