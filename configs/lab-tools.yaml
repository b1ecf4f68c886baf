# A tiny transformer that calls tools, graded by its environment alone. It downloads nothing.
# The warm-up states its confidence at random, so any calibration is GRPO's doing.
model_name_or_path: generated:lab
dataset_name: generated:safes
environment_factory: liftrl.train.lab.safes.Safe
system_prompt: null
warmup: {steps: 400, batch_size: 32, learning_rate: 6e-3}

max_steps: 500
learning_rate: 4e-4  # At 1e-3 this model settles on one confidence.
warmup_steps: 10  # Of the learning rate, which then falls to 0.
per_device_train_batch_size: 64
num_generations: 4
max_completion_length: 40
logging_steps: 10
save_steps: 100

reward: {correctness: environment, beta: 0}  # There is no reasoning here for a process term to pay.
drift: {problems: 200, samples: 4, every: 100}
