"""MiniWoB++, served from the `miniwob` package.

`Miniwob` is the site of a `MiniwobTask`.
"""
