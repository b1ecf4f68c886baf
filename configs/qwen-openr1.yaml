# The maths set-up of "The Illusion of Insight in Reasoning Models" (arXiv 2601.00514), with liftrl's reward and gate.
# It takes a vLLM server on one GPU and ZeRO-3 on the others: see docs/gpu.md.

# As in the paper.
model_name_or_path: Qwen/Qwen2.5-1.5B-Instruct
dataset_name: openr1-math
eval_dataset_name: math-500
num_generations: 8
max_completion_length: 800  # Its 750 tokens of thinking and 50 of answer, as one limit.
drift: {problems: 500, samples: 4, every: 50}
use_vllm: true
vllm_mode: server

# Our own starting points.
vllm_server_host: 127.0.0.1
vllm_server_timeout: 1200
vllm_importance_sampling_mode: token_truncate  # In bfloat16, a whole sequence's ratio is mostly rounding noise.
bf16: true  # The weights stay in float32: in bfloat16, steps this small would round away.
gradient_checkpointing: true
max_steps: 1000
learning_rate: 5e-6  # High enough for vLLM's bfloat16 weights to follow, even without the warm-up.
warmup_steps: 10
temperature: 0.7
per_device_train_batch_size: 8  # A whole group, so that any number of GPUs divides.
gradient_accumulation_steps: 8
logging_steps: 1
save_steps: 50
warmup: {steps: 40, learning_rate: 1e-5, own_working: true}  # Teaches the format, with confidences over the whole range.
# `equations` cannot read competition algebra, so a critic checks the steps against each problem's solution.
reward: {alignment: critic, critic: {model: HuggingFaceTB/SmolLM3-3B}}
reconsider: {style: turn, max_tokens: 800}
