"""A sandbox's only way out: a proxy on the host, which reaches the hosts that its task lists.

`proxy.serve` answers the requests, and an `AllowList` decides which hosts they may reach.
"""
