#!/usr/bin/env bash
# GRPO on `coding` with slime, on one machine with 8 GPUs. Start `envserver serve coding` first.
# Run it in slime's folder, with MODEL naming a download of Qwen/Qwen3-4B-Instruct-2507 and with
# Megatron-LM in PYTHONPATH. Further arguments go to slime. See docs/slime.md.
set -eo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
source scripts/models/qwen3-4B-Instruct-2507.sh
export CUDA_DEVICE_MAX_CONNECTIONS=1

python3 - <<'END'
from envserver_client.slime import write_dataset

for split in ("train", "test"):
    write_dataset(f"data/{split}.jsonl", "coding", "http://localhost:8000", split=split)
END

python3 train.py \
    --custom-generate-function-path envserver_client.slime.generate \
    --custom-reward-post-process-path envserver_client.slime.post_process_rewards \
    --custom-config-path "$HERE/slime.yaml" \
    --sglang-tool-call-parser qwen25 \
    --prompt-data "$PWD/data/train.jsonl" \
    --eval-prompt-data coding "$PWD/data/test.jsonl" \
    --input-key prompt \
    --rollout-max-response-len 8192 \
    --rollout-shuffle \
    --num-rollout 100 \
    --rollout-batch-size 16 \
    --n-samples-per-prompt 8 \
    --global-batch-size 128 \
    --eval-interval 10 \
    --advantage-estimator grpo \
    --hf-checkpoint "${MODEL:?Set MODEL to the folder of the model.}" \
    --load "$MODEL" \
    --save "$PWD/checkpoints/coding" \
    --save-interval 20 \
    --actor-num-gpus-per-node 8 \
    --colocate \
    --tensor-model-parallel-size 2 \
    --use-dynamic-batch-size \
    --max-tokens-per-gpu 16384 \
    --lr 1e-6 \
    --attention-dropout 0 \
    --hidden-dropout 0 \
    "${MODEL_ARGS[@]}" \
    "$@"
