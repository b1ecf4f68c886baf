import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from liftrl.eval.stats.intervals import difference, rate, ratio


def independent(successes, size, first=0, prompts=0):
    return rate((np.arange(size) < successes).astype(float), first + np.arange(size), prompts)


@pytest.mark.parametrize("successes", [0, 7, 20])
def test_one_sample_a_prompt_gives_wilsons_interval(successes):
    expected = stats.binomtest(successes, 20).proportion_ci(method="wilson")
    assert independent(successes, 20).estimate.ci == pytest.approx(tuple(expected))


def test_a_difference_matches_newcombes_worked_example():
    found = difference(independent(56, 70, 0, 150), independent(48, 80, 70, 150))
    assert (found.value, *found.ci) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


def test_a_ratio_of_large_samples_matches_the_log_interval():
    found = ratio(independent(3000, 5000, 0, 10000), independent(1000, 5000, 5000, 10000))
    assert found.ci == pytest.approx(
        tuple(stats.contingency.relative_risk(3000, 5000, 1000, 5000).confidence_interval()), rel=1e-3
    )


def test_a_ratio_to_zero_is_null():
    assert ratio(independent(5, 10), independent(0, 10)).value is None


@pytest.mark.parametrize("successes", [15, 30])
def test_repeating_every_trace_does_not_narrow_the_interval(successes):
    once = independent(successes, 30).estimate.ci
    repeated = rate(np.repeat(np.arange(30) < successes, 8).astype(float), np.repeat(np.arange(30), 8)).estimate.ci
    assert repeated[0] <= once[0] and repeated[1] >= once[1]


def test_a_single_prompt_gives_no_interval():
    estimate = rate(np.array([1.0, 0, 1, 1]), np.zeros(4, dtype=int)).estimate
    assert (estimate.value, estimate.ci, estimate.too_few) == (0.75, None, True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["20 × 4", "60 × 4, half shared", "200 × 1"])
def test_intervals_hold_the_true_value_about_95_times_in_100(name):
    simulation = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "interval_coverage.py"))
    found = simulation["coverage"](simulation["SCENARIOS"][name], repeats=150, draws=300, population=100_000)
    assert len(found) >= 12
    assert min(found.values()) >= 0.89, found
    assert np.mean(list(found.values())) < 0.985, "intervals that always hold are too wide to be of use"
