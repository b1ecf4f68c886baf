# Does the default reward beat plain GRPO, and RLCR's reward, on a pretrained model? See docs/results.md.
# benchmarks/reasoning_rates.yaml chose each arm's learning rate.
base: smollm2-reasoning
seeds: [0, 1, 2]
parallel: 2
control: outcome
compare: [[lift, brier]]
arms:
  outcome: {reward: {variant: outcome}}
  brier: {reward: {variant: brier}, learning_rate: 6e-4}
  lift: {}
