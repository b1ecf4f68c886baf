# Cryptic crossword clues. Give your own with --dataset_name: columns clue, answer and enumeration.
# The model is small enough for a CPU, and far too small to solve them.
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: cryptic.jsonl
task: crossword
use_peft: true
lora_r: 16
lora_target_modules: all-linear
warmup: {steps: 30, batch_size: 4, learning_rate: 1e-3}

max_steps: 10
learning_rate: 5e-5
temperature: 0.7
per_device_train_batch_size: 8
num_generations: 4
max_completion_length: 64
logging_steps: 1
save_steps: 5

reconsider: {max_tokens: 48}
drift: {problems: 16, samples: 2, every: 10}
