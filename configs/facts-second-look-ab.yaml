# Where a second pass helps, does the auto gate spend its tokens better than the controls? See docs/results.md.
# The controls' quantile gives them about as many tokens as `auto` takes.
base: facts-second-look
seeds: [0, 1, 2, 3, 4]
parallel: 2
control: no-look
compare: [[auto, random], [auto, resample], [auto-rewind, auto]]
arms:
  no-look: {reconsider: {mode: off}}
  auto: {reconsider: {mode: auto}}
  auto-rewind: {reconsider: {mode: auto, style: rewind}}
  random: {reconsider: {mode: random, quantile: 0.38}}
  resample: {reconsider: {mode: resample, quantile: 0.38}}
