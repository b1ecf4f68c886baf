# A vision-language model counts circles in generated pictures.
model_name_or_path: HuggingFaceTB/SmolVLM-256M-Instruct
# One small tile a picture. By default it makes seventeen large ones, too slow for a CPU.
processor_kwargs: {do_image_splitting: false, max_image_size: {longest_edge: 256}, size: {longest_edge: 256}, image_seq_len: 16}
dataset_name: generated:pictures
generator: {count: 200}
use_peft: true
lora_r: 16
lora_target_modules: [q_proj, v_proj, gate_proj, up_proj, down_proj]
warmup: {steps: 30, batch_size: 2, learning_rate: 1e-3}

max_steps: 10
learning_rate: 5e-5
temperature: 0.7
per_device_train_batch_size: 8
num_generations: 4
max_completion_length: 64
logging_steps: 1
save_steps: 5

reconsider: {max_tokens: 64}
drift: {problems: 8, samples: 2, every: 10}
