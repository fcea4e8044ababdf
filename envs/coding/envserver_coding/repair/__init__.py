"""Repairs to a repository, in the format of SWE-bench.

`Repairs` plays a `RepairTask`.
"""
