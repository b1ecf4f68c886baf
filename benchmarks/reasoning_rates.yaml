# Chooses each arm's learning rate for `smollm2-reasoning-ab`, on other problems and at another seed. See docs/results.md.
# Give it `--generator.seed 0 --drift.every 100`.
base: smollm2-reasoning
seeds: [100]
parallel: 2
arms:
  lift: {}
  outcome: {reward: {variant: outcome}}
  brier: {reward: {variant: brier}}
sweep: {learning_rate: [1.5e-4, 3e-4, 6e-4]}
