"""A shop, and its tasks.

`Shop` is the site, and `Store` holds its records.
"""
