"""Ties clients to episodes.

A `Session` holds one episode after another, `Sessions` finds one by its id, and `Admission` lets a
public server count or refuse what clients ask for.
"""
