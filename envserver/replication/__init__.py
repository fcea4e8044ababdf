"""Keeps episodes in a store that several machines share, so that they outlive their own.

`docs/fleet.md` has the layout, and the rule by which only one machine can write.
"""
