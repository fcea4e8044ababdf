"""An administration console, and its tasks.

`Console` is the site.
"""
