"""Cluster scheduling."""
