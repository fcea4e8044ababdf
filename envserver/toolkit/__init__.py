"""Aids for any environment."""
