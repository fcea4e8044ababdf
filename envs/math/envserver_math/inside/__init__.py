"""Runs in a sandbox."""
