# What `make demo` runs. A tiny transformer learns arithmetic from worked examples, some of them careless, and is then
# trained with liftrl's defaults. It downloads nothing. docs/reference/lab.md says what is built in.
model_name_or_path: generated:lab
dataset_name: generated:arithmetic
system_prompt: null
generator: {count: 4000, difficulty: medium, slips: 0.3}
warmup: {steps: 1500, batch_size: 32, learning_rate: 6e-3}

max_steps: 200
learning_rate: 3e-4
per_device_train_batch_size: 64
num_generations: 8
max_completion_length: 64
logging_steps: 10
save_steps: 50
report_to: none  # Add `--report_to wandb` to watch it in W&B.

drift: {problems: 300, samples: 4, every: 50}
