"""Python functions, graded by hidden tests that run in another sandbox.

`Functions` plays a `FunctionTask`.
"""
