# A tiny transformer, warmed up on generated arithmetic and then trained with the real trainer, reward and hook.
# It downloads nothing. The warm-up states its confidence at random, so any calibration is GRPO's doing.
model_name_or_path: generated:lab
dataset_name: generated:arithmetic
system_prompt: null
generator: {count: 4000}
warmup: {steps: 1500, batch_size: 32, learning_rate: 6e-3}

max_steps: 120
learning_rate: 2e-4
lr_scheduler_type: constant
per_device_train_batch_size: 64
num_generations: 8
max_completion_length: 64
logging_steps: 10
save_steps: 40

reward: {variant: lift}
reconsider: {max_tokens: 56}
drift: {problems: 400, samples: 4, every: 40, max_tokens: 96}
