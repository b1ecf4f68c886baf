# Does the reward help a real model, and does a second pass add to it? Twelve runs of one GPU each: see docs/gpu.md.
base: qwen-lora-colocate
seeds: [0, 1, 2]
control: outcome
compare: [[lift, brier], [lift+reconsider, lift]]
arms:
  outcome: {reward: {variant: outcome}, reconsider: {mode: off}}
  brier: {reward: {variant: brier}, reconsider: {mode: off}}
  lift: {reward: {variant: lift}, reconsider: {mode: off}}
  lift+reconsider: {reward: {variant: lift}, reconsider: {mode: auto}}
