# A pretrained model learns to say how likely its answer is to be right.
# Prompts and traces are short, and the adapter is on the top 8 layers, because that is most of a step on a CPU.
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: generated:sums
generator: {count: 4000}
prompt_template: "Math: {prompt} "
use_peft: true
lora_r: 16
lora_dropout: 0
lora_target_modules: '.*layers\.2[2-9]\..*_proj'
# The warm-up teaches the format. Its confidences are drawn at random.
warmup: {steps: 30, batch_size: 8, learning_rate: 1e-3, template: "{answer}\nConfidence: {confidence}"}

max_steps: 120
learning_rate: 6e-4
warmup_steps: 3
lr_scheduler_type: warmup_stable_decay
lr_scheduler_kwargs: {num_decay_steps: 40, decay_type: linear}
per_device_train_batch_size: 32
num_generations: 4
max_completion_length: 14
logging_steps: 10
save_steps: 60

reward: {paid: []}  # There is no reasoning here for a process term to pay.
reconsider: {mode: off}
drift: {problems: 200, samples: 4, every: 120}
