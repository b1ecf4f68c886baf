# Four ways to teach confidence, at learning rates chosen at seed 100. See docs/results.md.
base: lab
seeds: [0, 1, 2, 3, 4]
parallel: 2
control: regression
arms:
  regression: {reconsider: {mode: off}}
  sampled: {reward: {confidence_rule: sampled}, learning_rate: 1e-4, reconsider: {mode: off}}
  brier: {reward: {variant: brier}, learning_rate: 3e-4, reconsider: {mode: off}}
  dcpo: {reward: {confidence_rule: dcpo}, learning_rate: 3e-4, reconsider: {mode: off}}
