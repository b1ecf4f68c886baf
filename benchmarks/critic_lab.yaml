# Does the gain from checking steps survive a checker that errs as the critic does? See docs/results.md.
base: facts
seeds: [10, 11, 12, 13, 14]
parallel: 2
control: brier
compare: [[perfect, brier-scaled], [noisy, brier-scaled], [noisy, perfect]]
arms:
  brier: {reward: {variant: brier}}
  brier-scaled: {reward: {variant: brier}, plugins: [scaled_negatives.py]}
  perfect: {}
  noisy: {reward: {paid: [], scorers: [noisy_critic]}, plugins: [noisy_critic.py]}
