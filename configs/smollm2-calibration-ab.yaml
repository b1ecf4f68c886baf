# The default confidence rule against RLCR's reward, on one-step sums.
base: smollm2-calibration
seeds: [2, 3]
parallel: 2
control: brier
arms:
  regression: {}
  brier: {reward: {variant: brier}}
