# Generated Rush Hour boards, graded by simulation, with a little credit for legal moves that make progress.
# The model is small enough for a CPU, and far too small to solve them.
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: generated:rush_hour
generator: {count: 200, difficulty: easy}
use_peft: true
lora_r: 16
lora_target_modules: all-linear
warmup: {steps: 30, batch_size: 2, learning_rate: 1e-3}

max_steps: 10
learning_rate: 5e-5
temperature: 0.7
per_device_train_batch_size: 8
num_generations: 4
max_completion_length: 64
logging_steps: 1
save_steps: 5

reward: {partial_credit: 0.1}
reconsider: {max_tokens: 48}
drift: {problems: 16, samples: 2, every: 10}
