"""Policies that play episodes, and the checks that are made of them."""
