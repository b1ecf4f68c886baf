# A tiny transformer answers questions that take four remembered facts, some of which it has learned wrongly.
# Each step is checked against the problem's `facts` by exact match. It downloads nothing. See docs/results.md.
model_name_or_path: generated:lab
dataset_name: generated:facts
system_prompt: null
generator: {count: 4000}
warmup: {steps: 700, batch_size: 32, learning_rate: 6e-3}

max_steps: 120
learning_rate: 8e-4
lr_scheduler_type: warmup_stable_decay
lr_scheduler_kwargs: {num_decay_steps: 40, decay_type: linear}
warmup_steps: 5
beta: 0.03  # The KL term. Without it about one run in five loses track of the question, whatever its reward.
per_device_train_batch_size: 64
num_generations: 8
max_completion_length: 40
logging_steps: 10
save_steps: 120

reward: {variant: lift, alignment: references, references: {model: exact}}
reconsider: {mode: off}
drift: {problems: 250, samples: 4, every: 30}
