# LoRA on one GPU, which training shares with vLLM: see docs/gpu.md.
model_name_or_path: Qwen/Qwen2.5-1.5B-Instruct
dataset_name: gsm8k
dataset_test_split: test
dtype: bfloat16
bf16: true
gradient_checkpointing: true
use_peft: true
lora_r: 16
lora_alpha: 32
lora_dropout: 0.0  # vLLM samples without dropout, so any would show up as a mismatch between it and the trainer.
lora_target_modules: all-linear
# Teaches the format, with confidences over the whole range. GSM8K's terse solutions would replace the model's own style.
warmup: {steps: 40, learning_rate: 2e-4, own_working: true}

use_vllm: true
vllm_mode: colocate
vllm_gpu_memory_utilization: 0.3
vllm_max_model_length: 2048  # The prompt, both passes and the cue.
vllm_importance_sampling_mode: token_truncate  # In bfloat16, a whole sequence's ratio is mostly rounding noise.

max_steps: 500
learning_rate: 1e-4  # At 1e-5, vLLM's bfloat16 weights round most of the update away.
warmup_steps: 5
per_device_train_batch_size: 8
gradient_accumulation_steps: 16
num_generations: 8
max_completion_length: 512
logging_steps: 1
save_steps: 50

reconsider: {max_tokens: 512}
drift: {problems: 500, samples: 4, every: 50}
