# verl's actor_rollout_ref.rollout.agent.agent_loop_config_path. See docs/verl.md.
- name: envserver
  _target_: envserver_client.verl.AgentLoop
  envserver:
    url: http://localhost:8000
