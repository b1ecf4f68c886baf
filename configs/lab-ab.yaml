# Does paying by lift beat paying for the outcome, for a proper score alone, or for looking thoughtful?
# Twenty-five runs of `lab`, two at a time. See docs/reference/lab.md.
base: lab
seeds: [0, 1, 2, 3, 4]
parallel: 2
control: lift
compare: [[lift, outcome], [lift, surface], [lift, brier]]
arms:
  outcome: {reward: {variant: outcome}, reconsider: {mode: off}}
  surface: {reward: {variant: surface}, reconsider: {mode: off}}
  brier: {reward: {variant: brier}, reconsider: {mode: off}}
  lift: {reward: {variant: lift}, reconsider: {mode: off}}
  lift+reconsider: {reward: {variant: lift}, reconsider: {mode: auto}}
