#!/usr/bin/env bash
# GRPO on `coding` with verl, on one machine with 8 GPUs. Start `envserver serve coding` first.
# Further arguments go to verl. See docs/verl.md.
set -euo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)

python3 - <<'END'
from envserver_client.verl import write_dataset

for split in ("train", "test"):
    write_dataset(f"data/{split}.parquet", "coding", "http://localhost:8000", split=split)
END

python3 -m verl.trainer.main_ppo \
    actor_rollout_ref.rollout.agent.agent_loop_config_path="$HERE/verl.yaml" \
    actor_rollout_ref.rollout.multi_turn.format=hermes \
    data.train_files="$PWD/data/train.parquet" \
    data.val_files="$PWD/data/test.parquet" \
    data.train_batch_size=16 \
    data.max_prompt_length=4096 \
    data.max_response_length=8192 \
    algorithm.adv_estimator=grpo \
    actor_rollout_ref.model.path=Qwen/Qwen3-4B-Instruct-2507 \
    actor_rollout_ref.actor.ppo_mini_batch_size=16 \
    actor_rollout_ref.actor.use_dynamic_bsz=True \
    actor_rollout_ref.actor.ppo_max_token_len_per_gpu=16384 \
    actor_rollout_ref.rollout.name=vllm \
    actor_rollout_ref.rollout.n=8 \
    actor_rollout_ref.rollout.max_model_len=12288 \
    actor_rollout_ref.rollout.calculate_log_probs=True \
    trainer.n_gpus_per_node=8 \
    trainer.experiment_name=coding \
    trainer.logger=console \
    trainer.test_freq=10 \
    trainer.save_freq=20 \
    "$@"
