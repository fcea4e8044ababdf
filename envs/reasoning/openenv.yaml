spec_version: 1
name: reasoning
version: 0.1.0
description: Solve one of reasoning-gym's puzzles in one reply.
port: 8000
envserver:
  class: envserver_reasoning:Reasoning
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
    declared_task_count: {train: 101000, test: 10100}
  types:
    tags: [reasoning]
