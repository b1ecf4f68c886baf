"""The sign of the default gap, on simulated runs in which it is known what grew and what helps."""

from dataclasses import replace

import numpy as np
import pytest

from liftrl.eval.bootstrap import metric_draws
from liftrl.eval.stats.table import TraceTable
from liftrl.eval.summary import summarize

PROMPTS, REPEATS = 200, 30
USEFUL, HEDGING, IDLE = "knowledge_alignment", "uncertainty_acknowledgment", "hypothesis_testing"
NAMES = (USEFUL, HEDGING, IDLE, "self_correction", "planning", "goal_tracking")


def simulate(rng, ease_P, samples, shares=(), effects=(), padded_to=None):
    """Behaviours show in 30% of traces, and only `USEFUL` helps. Padding adds its label without its effect."""
    shares, effects = dict.fromkeys(NAMES, 0.3) | dict(shares), {USEFUL: 0.45} | dict(effects)
    prompt_N = np.repeat(np.arange(PROMPTS), samples)
    shown = {name: rng.random(len(prompt_N)) < share for name, share in shares.items()}
    chance_N = ease_P[prompt_N] + sum(effect * shown[name] for name, effect in effects.items())
    correct_N = (rng.random(len(prompt_N)) < chance_N).astype(float)
    if padded_to:
        shown[USEFUL] |= rng.random(len(prompt_N)) < (padded_to - shares[USEFUL]) / (1 - shares[USEFUL])
    unknown_N = np.full(len(prompt_N), np.nan)
    behaviors = {name: shown_N.astype(float) for name, shown_N in shown.items()}
    ids = tuple(f"{prompt:03}" for prompt in range(PROMPTS))
    return TraceTable(ids, prompt_N, correct_N, unknown_N, unknown_N, unknown_N, unknown_N, behaviors, {}, ("test",))


def pair(seed, before, after, samples=4):
    rng = np.random.default_rng(seed)
    ease_P = rng.uniform(0.05, 0.45, PROMPTS)
    return simulate(rng, ease_P, samples, **after), simulate(rng, ease_P, samples, **before)


def gaps(before, after, samples):
    pairs = (pair(seed, before, after, samples) for seed in range(REPEATS))
    return np.array([metric_draws("gap", now, now.problem_ids, np.ones((1, PROMPTS)), then)[0] for now, then in pairs])


NO_LIFT = {"effects": {USEFUL: 0}}
# The baseline, the trained model, and the range in which the mean gap must lie.
CASES = {
    "nothing changes": ({}, {}, -0.015, 0.015),
    "idle hedging to 60%": ({"shares": {HEDGING: 0}}, {"shares": {HEDGING: 0.6}}, 0.05, 2),
    "idle hedging to 100%": ({"shares": {HEDGING: 0}}, {"shares": {HEDGING: 1}}, 0.1, 2),
    "a useful one appears": ({"shares": {USEFUL: 0}}, {"shares": {USEFUL: 0.5}}, -2, -0.15),
    "an idle one grows useful": ({}, {"shares": {IDLE: 0.7}, "effects": {IDLE: 0.35}}, -2, -0.05),
    "the useful one vanishes": ({}, {"shares": {USEFUL: 0}}, 0.15, 2),
    "gamed to 90%": ({}, {**NO_LIFT, "shares": {USEFUL: 0.9}}, -0.05, 0.05),
    "gamed to 100%": ({}, {"padded_to": 1}, -0.03, 0.03),
    # A third of the labels are still earned, so a third of the lift remains, and counts.
    "padded to 90%": ({}, {"padded_to": 0.9}, -0.17, 0),
    "nothing has lift": (NO_LIFT, {**NO_LIFT, "shares": {IDLE: 0.7}}, -0.04, 0.04),
}


@pytest.mark.slow
@pytest.mark.parametrize("samples", [4, 1])
@pytest.mark.parametrize("case", CASES)
def test_the_gap_has_the_sign_of_what_happened(case, samples):
    before, after, low, high = CASES[case]
    found = gaps(before, after, samples)
    print(f"{case}, {samples} a prompt: {found.mean():+.2f}, SD {found.std():.2f}")
    assert low < found.mean() < high
    if case == "nothing has lift":
        assert found.std() < (0.05 if samples > 1 else 0.08)


def test_greedy_copies_of_one_trace_are_pooled():
    now, then = (one.take(np.repeat(np.arange(PROMPTS), 4)) for one in pair(0, *CASES["a useful one appears"][:2], 1))
    found = summarize(now, then, draws=50)
    assert found.gap_reference == "pooled" and found.gap.value < -0.15


@pytest.mark.parametrize("samples", [4, 1])
def test_better_labels_on_every_trace_give_the_gap_of_those_labels(samples):
    true = pair(0, *CASES["gamed to 90%"][:2], samples)
    blind = [
        replace(one, behaviors={name: 0 * s_N for name, s_N in one.behaviors.items()}, better=one.behaviors)
        for one in true
    ]
    assert summarize(*blind, draws=2).gap.value == pytest.approx(summarize(*true, draws=2).gap.value)


def test_a_behaviour_that_one_side_never_labels_is_left_out():
    now, then = pair(0, *CASES["a useful one appears"][:2])
    found = summarize(replace(now, behaviors={**now.behaviors, IDLE: np.nan * now.correct}), then, draws=50)
    assert found.behaviors[IDLE].reference_lift is None and found.gap.ci[1] < 0
