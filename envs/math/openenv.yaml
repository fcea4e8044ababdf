spec_version: 1
name: math
version: 0.1.0
description: Solve a maths problem in one reply, whose final answer is checked.
port: 8000
envserver:
  class: envserver_math:Math
validation:
  reward:
    range: [0.0, 1.0]
    oracle_tolerance: 0.0
    floor_margin: 1.0
  resources:
    cpu: 1.0
    memory_mb: 1024
    disk_mb: 1024
    episode_timeout_s: 3600
  network:
    mode: no-network
  capabilities:
    verifier:
      kind: reward_channel
    task_api: true
    declared_tools: [submit]
    declared_task_count: {train: 1600, test: 400}
  types:
    tags: [math]
