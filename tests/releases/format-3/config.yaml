model_name_or_path: model
dataset_name: problems.jsonl
output_dir: run
system_prompt: null
max_steps: 4
learning_rate: 1e-4
per_device_train_batch_size: 16
num_generations: 8
max_completion_length: 64
logging_steps: 1
save_steps: 2
report_to: none
reconsider: {max_tokens: 48}
drift: {problems: 8, samples: 4, every: 2}
