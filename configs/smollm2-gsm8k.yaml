# A real model on real problems, small enough for a CPU. It shows that the pieces run, not that the reward works.
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: gsm8k
use_peft: true
lora_r: 16
lora_target_modules: all-linear
# Left to itself this model seldom states a confidence.
warmup: {steps: 40, batch_size: 4, learning_rate: 1e-3}

max_steps: 10
learning_rate: 5e-5
temperature: 0.7
per_device_train_batch_size: 8
gradient_accumulation_steps: 2
num_generations: 4
max_completion_length: 160
logging_steps: 1
save_steps: 5

reconsider: {max_tokens: 128}
drift: {problems: 16, samples: 2, every: 10}
