"""How well a scorer's step values find the first errors that people labelled, beside what length alone finds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from liftrl.eval.stats.intervals import Interval
from liftrl.eval.stats.resample import block_resample, percentile_interval
from liftrl.eval.stats.table import Floats, Indices, Mask
from liftrl.rewards.records import Range, StepValue

_DRAWS = 1000
_BLAMED_BELOW = 0.5


@dataclass(frozen=True, slots=True)
class Solution:
    """A solution's labelled steps, up to its first wrong one. People label no step after that."""

    problem_id: str
    flawed: bool  # Its last step here is wrong.
    lengths: Sequence[int]
    values: Sequence[float | None]


@dataclass(frozen=True, slots=True)
class StepQuality:
    labelled: int  # Steps.
    checked: int  # Those of them that have a value. The AUROCs are of these.
    flawed: int  # Solutions.
    first_error_found: float | None  # The share of those whose first step with a value under 0.5 is the labelled one.
    auroc: float | None = None  # How often a sound step outranks a first wrong one at the same position.
    auroc_ci: Interval | None = None
    length_auroc: float | None = None  # The same, if the shorter step always ranks higher.
    lead: float | None = None  # `auroc` less `length_auroc`.
    lead_ci: Interval | None = None

    def to_json(self) -> dict[str, Any]:
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}


def solution_of(problem_id: str, labelled: Sequence[Range], flawed: bool, scored: Sequence[StepValue]) -> Solution:
    """A labelled step is often several of a scorer's, and is as good as the worst of them."""
    values = [
        min((s.value for s in scored if s.value is not None and s.start < end and start < s.end), default=None)
        for start, end in labelled
    ]
    return Solution(problem_id, flawed, [end - start for start, end in labelled], values)


def step_quality(solutions: Sequence[Solution], seed: int = 0) -> StepQuality:
    """The intervals come from one bootstrap over problems, so that of the lead is paired."""
    found = [_blamed(each) == len(each.values) - 1 for each in solutions if each.flawed]
    problems = {name: number for number, name in enumerate(dict.fromkeys(each.problem_id for each in solutions))}
    steps = [
        (problems[each.problem_id], position, each.flawed and position == len(each.values) - 1, value, length)
        for each in solutions
        for position, (value, length) in enumerate(zip(each.values, each.lengths, strict=True))
        if value is not None
    ]
    share = sum(found) / len(found) if found else None
    counts = sum(len(each.values) for each in solutions), len(steps), len(found), share
    if not steps:
        return StepQuality(*counts)
    problem_N, position_N, wrong_N, value_N, length_N = map(np.array, zip(*steps, strict=True))
    problem_N = np.unique(problem_N, return_inverse=True)[1]
    count = int(problem_N.max()) + 1
    resample, block_P = block_resample(count, seed, _DRAWS)
    weights_DB = np.vstack([np.ones(resample.weights_DP.shape[1]), resample.weights_DP])  # The sample itself is first.
    ours_D, length_D = (
        _aurocs(by_N, wrong_N, position_N, block_P[problem_N], weights_DB) for by_N in (value_N, -length_N)
    )
    if np.isnan(ours_D[0]):
        return StepQuality(*counts)
    auroc, lead = float(ours_D[0]), float(ours_D[0] - length_D[0])
    # Each draw also has imaginary wrong steps, found and missed. Without them a few perfect cases would seem certain.
    wrong = int(wrong_N.sum())
    smoothed = []
    for aurocs_D in (ours_D[1:], length_D[1:]):
        found_D, missed_D = resample.imaginary(), resample.imaginary()
        smoothed.append((wrong * aurocs_D + found_D) / (wrong + found_D + missed_D))
    auroc_ci = percentile_interval(auroc, smoothed[0], count)
    lead_ci = percentile_interval(lead, smoothed[0] - smoothed[1], count)
    return StepQuality(*counts, auroc, auroc_ci, float(length_D[0]), lead, lead_ci)


def _blamed(solution: Solution) -> int | None:
    return next((n for n, value in enumerate(solution.values) if value is not None and value < _BLAMED_BELOW), None)


def _aurocs(value_N: Floats, wrong_N: Mask, position_N: Indices, block_N: Indices, weights_DB: Floats) -> Floats:
    """Under each row of weights, the share of sound-wrong pairs at one position that the sound step wins."""
    # A cell holds the steps of one position and one value. Cells are sorted by position, then by value.
    cells, cell_N = np.unique(np.column_stack([position_N, value_N]), axis=0, return_inverse=True)
    position_C, aurocs = cells[:, 0].astype(np.intp), []
    for weights_B in weights_DB:
        sound_C, wrong_C = (np.bincount(cell_N, weights_B[block_N] * kind_N) for kind_N in (~wrong_N, wrong_N))
        sound_P, wrong_P = np.bincount(position_C, sound_C), np.bincount(position_C, wrong_C)
        beaten_C = np.cumsum(wrong_C) - wrong_C / 2 - (np.cumsum(wrong_P) - wrong_P)[position_C]
        aurocs.append(sound_C @ beaten_C / pairs if (pairs := sound_P @ wrong_P) else np.nan)
    return np.array(aurocs)
