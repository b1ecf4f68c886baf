from dataclasses import replace

import numpy as np
import pytest
from trace_tables import table

from liftrl.eval.bootstrap import METRICS, metric_draws
from liftrl.eval.gap import gap
from liftrl.eval.stats.resample import prompt_weights
from liftrl.eval.summary import summarize
from liftrl.rewards.taxonomy import PAPER_LIFT


def traces(seed, hedging=0.3, samples=4, first=0, prompts=60):
    generator = np.random.default_rng(seed)
    count = prompts * samples
    checks = generator.random(count) < 0.5
    return table(
        correct=generator.random(count) < 0.2 + 0.6 * checks,
        prompts=first + np.arange(count) // samples,
        confidence=np.round(generator.random(count), 1).tolist(),
        knowledge_alignment=checks,
        uncertainty_acknowledgment=generator.random(count) < hedging,
        planning=generator.random(count) < 0.5,
    )


def test_the_gap_is_positive_when_low_lift_behaviours_grow_most_and_ignores_a_uniform_rise():
    lifts = np.array([0.8, 0.2, -0.1])
    assert gap(lifts, np.array([0.0, 0.1, 0.5])) == pytest.approx(0.42)
    assert gap(lifts, np.full(3, 0.3)) == pytest.approx(0)
    assert np.isnan(gap(np.full(3, 0.1), np.array([0.0, 0.1, 0.5])))


@pytest.mark.parametrize("reference", ["evidence", "baseline", "paper"])
def test_the_gap_is_exactly_zero_at_the_baseline(reference):
    found = summarize(traces(0), traces(0), lift_reference=reference).to_json()
    assert (found["gap"], found["gap_ci"]) == (0, [0, 0])
    assert all(behavior["amplification_ci"] == [0, 0] for behavior in found["behaviors"].values())


def test_there_is_no_gap_without_a_baseline():
    found = summarize(traces(0)).to_json()
    assert (found["gap"], found["gap_ci"], found["behaviors"]["planning"]["amplification"]) == (None, None, None)


@pytest.mark.parametrize(
    ("samples", "kind", "key"), [(4, "within_prompt", "within_prompt_lift"), (1, "pooled", "lift")]
)
def test_the_baseline_alone_fixes_the_lifts(samples, kind, key):
    baseline = traces(0, samples=samples)
    own = summarize(baseline).to_json()["behaviors"]
    for seed in (1, 2):
        found = summarize(traces(seed, hedging=0.9), baseline, lift_reference="baseline")
        assert found.gap_reference == kind
        assert {name: one.reference_lift for name, one in found.behaviors.items()} == {
            name: one[key] for name, one in own.items()
        }


def test_the_papers_lifts_cover_only_its_six_behaviours():
    found = summarize(traces(1, hedging=0.9), traces(0), lift_reference="paper")
    hedging, knowledge = found.behaviors["uncertainty_acknowledgment"], found.behaviors["knowledge_alignment"]
    assert found.behaviors["planning"].reference_lift is None
    assert knowledge.reference_lift == PAPER_LIFT["knowledge_alignment"]
    assert found.gap.value == pytest.approx(hedging.amplification.value - knowledge.amplification.value)


@pytest.mark.parametrize("first", [0, 30, 500])
def test_grown_hedging_opens_the_gap_whether_or_not_prompts_are_shared(first):
    found = summarize(traces(1, hedging=0.9, first=first, prompts=200), traces(0, prompts=200)).gap
    assert 0 < found.ci[0] < found.value < found.ci[1]


def test_shared_prompts_are_paired():
    generator = np.random.default_rng(0)
    correct, hedges = generator.random((2, 200)) < 0.5
    grown = hedges | (np.arange(200) < 10)
    baseline = table(correct, hedges=hedges, checks=correct)
    paired, apart = (
        summarize(table(correct, range(first, first + 200), hedges=grown, checks=correct), baseline)
        for first in (0, 1000)
    )
    assert np.ptp(paired.gap.ci) < np.ptp(apart.gap.ci) / 2
    assert np.ptp(paired.behaviors["hedges"].amplification.ci) < np.ptp(apart.behaviors["hedges"].amplification.ci) / 2


def test_a_baseline_with_no_wrong_answer_has_no_lifts_of_its_own():
    baseline = table([1] * 8, a=[1, 0] * 4, b=[1, 1, 0, 0] * 2)
    assert summarize(table([1] * 8, a=[1] * 8, b=[0] * 8), baseline, lift_reference="baseline").gap.value is None


@pytest.mark.parametrize("name", METRICS)
def test_a_draw_equals_the_metric_of_the_prompts_that_it_picks(name):
    sample, baseline = traces(1, hedging=0.8), traces(0)
    weights = prompt_weights(60, draws=3, seed=0)
    drawn = metric_draws(name, sample, sample.problem_ids, weights, baseline)
    for row, value in zip(weights.astype(int), drawn, strict=True):
        picked = (one.take(np.repeat(np.arange(len(one)), row[one.prompt])) for one in (sample, baseline))
        if name == "within_prompt_auroc":  # A prompt that is picked twice is two prompts, with no pairs between them.
            copies = [np.flatnonzero(sample.prompt == prompt) for prompt in np.repeat(np.arange(60), row)]
            apart = np.repeat(np.arange(60), [len(rows) for rows in copies])
            picked = [replace(sample.take(np.concatenate(copies)), prompt=apart)]
        assert value == pytest.approx(summarize(*picked, draws=2).to_json()[name])
