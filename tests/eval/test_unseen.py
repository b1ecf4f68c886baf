"""Figures whose labels are missing, or that the rules cannot see."""

import numpy as np
import pytest

from liftrl.eval.audit.analysis import audit
from liftrl.eval.display.gap import gap_text
from liftrl.eval.display.labels import failures_note, labels_note
from liftrl.eval.stats.table import TraceTable
from liftrl.eval.summary import summarize
from liftrl.rewards.records import Annotation, Labels


def judged(seed, refused, corrected, long=0.8):
    """Long traces hedge and the rules cannot tell. The judge refuses this share of all traces, longest first."""
    rng = np.random.default_rng(seed)
    length_N = rng.permutation(800) + 1
    correct_N = rng.random(800) < 0.5
    rules, judge = [], []
    for length, correct in zip(length_N, correct_N, strict=True):
        found = {"hedges": bool(length > 800 * (1 - long)), "checks": bool(rng.random() < 0.2 + 0.6 * correct)}
        rules.append(Labels("rules", dict.fromkeys(found, False)))
        judge.append(Labels("judge:j", dict.fromkeys(found) if length > 800 * (1 - refused) else found))
    annotations = [
        Annotation(bool(correct), "1", None, labels)
        for correct, labels in zip(correct_N, rules if corrected else judge, strict=True)
    ]
    better = [labels if index % 8 < 4 else None for index, labels in enumerate(judge)] if corrected else None
    return TraceTable.from_annotations(np.arange(800) // 4, annotations, length_N.tolist(), better=better)


@pytest.mark.parametrize("corrected", [True, False])
def test_a_judge_that_refuses_many_long_traces_gives_no_figure(corrected):
    found = summarize(judged(0, 0.75, corrected), judged(1, 0, corrected), draws=100).to_json()
    hedges = found["behaviors"]["hedges"]
    assert [hedges[key] for key in ("prevalence", "lift", "within_prompt_lift", "amplification")] == [None] * 4
    assert found["gap"] is None and found["accuracy"] is not None
    assert found["counts"]["failed_labels"] == pytest.approx(300 if corrected else 600, abs=20)
    assert "Labelling failed on" in labels_note(found)


@pytest.mark.parametrize("corrected", [True, False])
def test_a_few_refusals_widen_the_intervals_to_hold_the_true_figures(corrected):
    baseline = judged(1, 0, corrected, long=0.02)
    true, found = (summarize(judged(0, refused, corrected, long=0.1), baseline, draws=200) for refused in (0, 0.08))
    for key in ("prevalence", "amplification", "lift", "within_prompt_lift"):
        low, high = getattr(found.behaviors["hedges"], key).ci
        assert low <= getattr(true.behaviors["hedges"], key).value <= high
    assert found.behaviors["hedges"].prevalence.value < 0.05 < 0.09 < found.behaviors["hedges"].prevalence.ci[1]
    assert found.gap.ci[0] < true.gap.ci[0] and true.gap.ci[1] < found.gap.ci[1]


def test_a_baseline_with_refusals_still_has_no_gap_against_itself():
    found = summarize(judged(0, 0.05, True), judged(0, 0.05, True), draws=20)
    assert found.gap.ci == found.behaviors["hedges"].amplification.ci == (0, 0)


def rows(completion, answer="89"):
    return [{"id": n, "prompt": "What is 12*7+5?", "completion": completion, "answer": answer} for n in range(20)]


def test_a_model_that_is_always_wrong_at_the_same_confidence_is_not_called_calibrated():
    found = audit(rows("<think>It is about 70.</think><answer>70</answer><confidence>0.8</confidence>")).to_json()
    assert found["accuracy"] == 0 and found["behaviors"]["confidence_calibration"]["prevalence"] is None
    assert found["failure_rate"] is None


def test_calibration_has_no_lift_where_no_trace_states_a_confidence():
    sound, false = (f"<think>12*7={n}. {n}+5={n + 5}.</think><answer>{n + 5}</answer>" for n in (84, 82))
    behaviors = audit(rows(sound) + rows(false)).to_json()["behaviors"]
    assert (behaviors["confidence_calibration"]["lift"], behaviors["knowledge_alignment"]["lift"]) == (None, 1)


def test_the_rules_count_the_lucky_guesses_that_they_find_and_estimate_no_share():
    found = audit(rows("<think>12*7=82. 82+5=89.</think><answer>89</answer>")).to_json()
    assert found["failures"]["lucky_guess"] == {"prevalence": None, "prevalence_ci": None, "found": 20}
    assert found["failures"]["logical_failure"]["prevalence"] == 1
    assert "lucky_guess (20 found)" in failures_note(found)


def test_the_gap_is_put_in_words_only_if_some_lift_is_clear():
    now, then = judged(0, 0, False), judged(1, 0, False, long=0.2)
    assert "low-lift behaviours grew more" in gap_text(summarize(now, then, draws=200).to_json())
    for table in (now, then):
        table.behaviors["checks"] = np.roll(table.behaviors["checks"], 40)
    text = gap_text(summarize(now, then, draws=200).to_json())
    assert text.startswith("No behaviour has a clear lift") and "What grew: hedges (+60." in text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["paired_math500", "paired_gsm8k"])
def test_thinking_models_grow_hedging_which_no_lift_vouches_for(data_file, name):
    sides = {"where": {"model_kind": "thinking"}, "baseline_where": {"model_kind": "instruct"}}
    found = audit(data_file(name), **sides).to_json()
    assert found["gap"] > 0 and found["behaviors"]["uncertainty_acknowledgment"]["reference_lift"] is not None
    assert found["clear_lifts"] == [] and "What grew: uncertainty acknowledgment" in gap_text(found)
