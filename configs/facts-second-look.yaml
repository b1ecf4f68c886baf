# The `facts` lab with a second pass that helps by construction: in the warm-up, no fact is false after a cue.
model_name_or_path: generated:lab
dataset_name: generated:facts
system_prompt: null
generator: {count: 4000, second_looks: 0.4}
warmup: {steps: 900, batch_size: 32, learning_rate: 6e-3}

max_steps: 60
learning_rate: 6e-4
lr_scheduler_type: constant_with_warmup
warmup_steps: 5
beta: 0.03
per_device_train_batch_size: 64
num_generations: 8
max_completion_length: 40
logging_steps: 1
save_steps: 60

reward: {variant: lift, alignment: references, references: {model: exact}}
reconsider: {max_tokens: 40}
drift: {problems: 250, samples: 4, every: 60}
