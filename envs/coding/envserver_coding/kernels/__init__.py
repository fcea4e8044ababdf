"""Numerical operators, checked against a reference and rewarded for speed.

`Kernels` plays a `KernelTask`.
"""
