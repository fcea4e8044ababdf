spec_version: 1
name: mlops
version: 0.1.0
description: Schedule a cluster, repair dependencies and pipelines, and release a model.
port: 8000
envserver:
  class: envserver_mlops:Mlops
validation:
  reward:
    range: [0.0, 1.0]
    # The most that OpenEnv accepts. No oracle is declared, since two families' references earn less.
    oracle_tolerance: 0.1
    floor_margin: 0.7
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
    declared_tools:
      [inspect, place, wait, migrate, restart, logs, metrics, bash, read_file, write_file, edit_file,
       terminal, train, resume_run, shift_traffic, promote, roll_back, submit]
    declared_task_count: {train: 96, test: 24}
  types:
    tags: [mlops]
