import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftrl.eval.lift import pooled_lift, within_prompt_lift
from liftrl.eval.stats.correction import Correction, in_sample
from liftrl.eval.stats.intervals import rate

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"


@given(st.integers(0, 10_000))
def test_with_every_trace_judged_the_figures_are_the_judges(seed):
    rng = np.random.default_rng(seed)
    prompt_N, better_N = np.sort(rng.integers(15, size=60)), 1.0 * (rng.random(60) < 0.5)
    cheap_N, correct_N = rng.choice([0, 1, np.nan], (2, 60), p=[0.45, 0.45, 0.1])
    correction = Correction(cheap_N, better_N, correct_N, prompt_N)
    assert correction.value(correction.prevalence) == pytest.approx(better_N.mean())
    for figure, plain in ((correction.lift, pooled_lift), (correction.within_prompt_lift, within_prompt_lift)):
        assert correction.value(figure) == pytest.approx(plain(better_N, correct_N, prompt_N).value)


def test_the_samples_difference_is_added_within_each_cheap_label():
    cheap_N, better_N = np.repeat([1.0, 0], [20, 80]), np.full(100, np.nan)
    better_N[[0, 1, 20, 21, 22, 23]] = 1, 1, 1, 0, 0, 0
    correction = Correction(cheap_N, better_N, np.ones(100), np.arange(100))
    assert correction.value(correction.prevalence) == pytest.approx(0.2 + 0.8 / 4)


@pytest.mark.parametrize("share", [0.0, 0.15])
def test_a_sample_with_no_disagreement_still_widens_the_interval(share):
    rng = np.random.default_rng(0)
    cheap_N, correct_N = 1.0 * (rng.random((2, 2000)) < [[share], [0.5]])
    prompt_N, judged_N = np.arange(2000) // 4, rng.random(2000) < 0.025
    found = Correction(cheap_N, np.where(judged_N, cheap_N, np.nan), correct_N, prompt_N).estimates(0, 1000)
    plain = rate(cheap_N, prompt_N).estimate
    assert found["prevalence"].value == pytest.approx(plain.value)
    assert found["prevalence"].ci[1] > plain.value + 3 / judged_N.sum() * (1 - share) > plain.ci[1]
    if share:
        for name, lift in (("lift", pooled_lift), ("within_prompt_lift", within_prompt_lift)):
            assert np.ptp(found[name].ci) > 1.5 * np.ptp(lift(cheap_N, correct_N, prompt_N).ci)


def test_judging_more_samples_of_the_same_few_prompts_does_not_narrow_the_interval():
    def width(samples):
        prompt_N = np.arange(200 * samples) // samples
        cheap_N, better_N = 1.0 * (prompt_N % 2), np.where(prompt_N < 20, prompt_N % 4 > 0, np.nan)
        return np.ptp(Correction(cheap_N, better_N, 0 * cheap_N, prompt_N).estimates(0, 1000)["prevalence"].ci)

    assert width(16) == pytest.approx(width(1))


def test_a_judges_sample_is_the_share_asked_for_in_pairs():
    picked = np.array([[in_sample(f"p{problem}", n, 0.1) for n in range(4)] for problem in range(2000)])
    assert 0.09 < picked.mean() < 0.11 and (picked[:, ::2] == picked[:, 1::2]).all()


@pytest.mark.slow
def test_corrected_intervals_cover_the_judges_value_and_beat_the_tenth_alone(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    benchmark = runpy.run_path(str(BENCHMARKS / "correction_coverage.py"))
    setting = replace(benchmark["SETTINGS"]["200 × 4, in pairs"], scenario=benchmark["Scenario"](150, 4))
    found = benchmark["measure"](setting, repeats=100, draws=300, population=100_000)
    assert len(found) == 5
    for name, (corrected, uncorrected, width) in found.items():
        assert corrected >= 0.93 > uncorrected, (name, found)
        assert width < 1 or name == "gap"  # From a tenth alone, the gap's lifts are mostly their fixed priors.
