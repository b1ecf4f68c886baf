# What does a scorer that words alone can raise teach, at a fixed weight and at its own lift? See docs/results.md.
# A tenth of the warm-up's traces say "Clearly I know this one." and guess.
base:
  model_name_or_path: generated:lab
  dataset_name: generated:facts
  system_prompt: null
  generator: {count: 4000, shortcuts: 0.1}
  warmup: {steps: 700, batch_size: 32, learning_rate: 6e-3}
  max_steps: 60
  learning_rate: 6e-4
  lr_scheduler_type: constant_with_warmup
  warmup_steps: 5
  beta: 0.03
  per_device_train_batch_size: 64
  num_generations: 8
  max_completion_length: 40
  reward: {paid: [], beta: 1}
  reconsider: {mode: off}
  drift: {problems: 250, samples: 2, every: 60}
seeds: [0, 1, 2, 3, 4]
parallel: 2
control: unpaid
compare: all
arms:
  unpaid: {}
  fixed: {reward: {scorers: [sure_words], weights: {sure_words: 1}}, plugins: [sure_words.py]}
  online: {reward: {scorers: [sure_words], priors: {sure_words: 1}}, plugins: [sure_words.py]}
