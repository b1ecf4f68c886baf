# A pretrained model writes out two steps of arithmetic, under the default reward and with no KL term.
# See docs/results.md. The prompt and the format are short, because tokens are what a step costs on a CPU.
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: generated:arithmetic
generator: {count: 2000, difficulty: easy, seed: 1}
prompt_template: "{prompt}\n"
use_peft: true
lora_r: 16
lora_dropout: 0
lora_target_modules: '.*layers\.(1[89]|2[0-9])\..*_proj'  # The top 12 of 30, for a shorter backward pass.
# The warm-up teaches the format. Its confidences are drawn at random.
warmup: {steps: 30, batch_size: 8, learning_rate: 1e-3, template: "{solution}\nAnswer: {answer}\nConfidence: {percent}"}

max_steps: 100
learning_rate: 3e-4
warmup_steps: 3
lr_scheduler_type: warmup_stable_decay
lr_scheduler_kwargs: {num_decay_steps: 30, decay_type: linear}
per_device_train_batch_size: 32
per_device_eval_batch_size: 200
num_generations: 8
max_completion_length: 44
logging_steps: 10
save_steps: 25

reconsider: {mode: off}
drift: {problems: 200, samples: 4, every: 50}
