import numpy as np
import pytest
from scipy import stats

from liftrl.eval.ab.verdict import judge_differences, pair_verdict
from liftrl.eval.stats.resample import prompt_weights
from liftrl.eval.stats.seeds import Estimate, Measurement, difference_of, holm, mean_of

PROMPTS = 60
WEIGHTS_DP = prompt_weights(PROMPTS, 200) / PROMPTS
# Standard deviations: of a run's luck, of how an arm suits a prompt, and of one run on one prompt.
NOISES = {
    "sampling": (0.0, 0.0, 0.2),
    "seeds": (0.1, 0.0, 0.2),
    "prompts": (0.0, 0.6, 0.1),
    "both": (0.05, 0.15, 0.2),
}


def measured(scores_SP):
    return Measurement(scores_SP.mean(axis=1), scores_SP @ WEIGHTS_DP.T, PROMPTS)


def simulated_arm(random, noise, difficulty_P, effect=0.0, seeds=3):
    luck, fit, residual = NOISES[noise]
    shapes = (luck, (seeds, 1)), (fit, PROMPTS), (residual, (seeds, PROMPTS))
    return measured(effect + difficulty_P + sum(random.normal(0, *each) for each in shapes))


def called_different(noise, arms=2, seeds=3, effect=0.0, same_seeds=True, trials=1000):
    """The share of simulated tests, of each arm against the first on both primary metrics, with any verdict."""
    random, called = np.random.default_rng(0), 0
    pairs = [(f"arm{index}", "arm0") for index in range(1, arms)]
    for _ in range(trials):
        differences = {}
        for metric, size in (("accuracy", effect), ("brier_skill", 0.0)):
            difficulty_P = random.normal(0, 0.3, PROMPTS)
            control = simulated_arm(random, noise, difficulty_P, seeds=seeds)
            for pair in pairs:
                arm = simulated_arm(random, noise, difficulty_P, size, seeds)
                differences[pair, metric] = difference_of(arm, control, same_seeds=same_seeds)
        rows = judge_differences(differences)
        runs = {f"arm{index}": seeds for index in range(arms)}
        called += any(pair_verdict(pair, rows, runs)["verdict"] != "not distinguishable" for pair in pairs)
    return called / trials


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "least"), [("sampling", 0.03), ("seeds", 0.03), ("prompts", 0.03), ("both", 0.015)])
def test_identical_arms_are_called_different_about_5_percent_of_the_time(noise, least):
    rate = called_different(noise)
    print(f"{noise}: {rate:.1%}")
    assert least <= rate <= 0.065


@pytest.mark.slow
def test_five_identical_arms_get_no_more_false_verdicts_than_two():
    rate = called_different("seeds", arms=5, trials=400)
    print(f"five arms: {rate:.1%}")
    assert 0.02 <= rate <= 0.07


def test_runs_with_unrelated_seeds_are_not_called_different_too_often():
    assert called_different("seeds", same_seeds=False, trials=200) <= 0.06


@pytest.mark.parametrize(("seeds", "least"), [(3, 0.6), (5, 0.97)])
def test_a_real_effect_is_found(seeds, least):
    rate = called_different("sampling", seeds=seeds, effect=0.15, trials=200)
    print(f"{seeds} seeds: {rate:.1%}")
    assert rate >= least


def test_the_detectable_difference_has_the_power_of_a_noncentral_t():
    size = Estimate(0.0, ((0.01, 2),)).detectable(0.025)
    assert stats.nct.sf(stats.t.isf(0.0125, 2), 2, size / 0.1) == pytest.approx(0.8, abs=0.02)


def test_with_seed_variation_alone_it_is_the_paired_t_test():
    arm_S, control_S = np.array([0.5, 0.62, 0.58]), np.array([0.4, 0.45, 0.5])
    arm, control = (measured(np.repeat(each[:, None], PROMPTS, 1)) for each in (arm_S, control_S))
    found, expected = difference_of(arm, control, same_seeds=True), stats.ttest_rel(arm_S, control_S)
    assert found.p_value() == pytest.approx(expected.pvalue)
    assert found.interval() == pytest.approx(list(expected.confidence_interval()))


def test_with_prompt_variation_alone_it_is_the_t_test_over_prompts():
    scores_P = np.random.default_rng(0).normal(0.1, 0.3, PROMPTS)
    low, high = stats.ttest_1samp(scores_P, 0).confidence_interval()
    assert mean_of(measured(np.tile(scores_P, (3, 1)))).margin() == pytest.approx((high - low) / 2, rel=0.12)


def test_sampling_noise_is_counted_once():
    random = np.random.default_rng(0)
    estimates = [mean_of(simulated_arm(random, "sampling", 0.0)) for _ in range(500)]
    variance = np.mean([sum(part for part, _ in estimate.parts) for estimate in estimates])
    assert variance == pytest.approx(0.2**2 / (3 * PROMPTS), rel=0.15)


def test_what_cannot_be_estimated_is_none():
    scores_SP = np.random.default_rng(0).random((3, PROMPTS))
    one_seed = mean_of(measured(scores_SP[:1]))
    assert one_seed.value == pytest.approx(scores_SP[0].mean())
    assert (one_seed.interval(), one_seed.p_value(), one_seed.detectable()) == (None, None, None)
    scores_SP[1] = np.nan
    assert mean_of(measured(scores_SP)).value is None


def test_arms_that_match_exactly_claim_no_certainty():
    arm = measured(np.random.default_rng(0).random((3, PROMPTS)))
    same = difference_of(arm, arm, same_seeds=True)
    assert (same.value, same.p_value(), same.interval(), same.detectable()) == (0, 1, None, None)


def test_holm_steps_down_and_skips_missing_tests():
    assert holm([0.04, None, 0.01, 0.03, 0.9]) == pytest.approx([0.09, None, 0.04, 0.09, 0.9])
