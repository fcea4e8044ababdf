"""Provides what episodes run on.

`Capacity` hands out slots, and `Graders` turns to verify. `SandboxSpecs` turns a task into a
`SandboxSpec`, from which `Sandboxes` starts one. `SharedObjects` keeps what
`Environment.share` gave.
"""
