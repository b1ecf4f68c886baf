import shutil
from dataclasses import replace

import numpy as np
import pytest
from simulated_runs import traces, write_evaluations, write_run

from liftrl.eval.ab.compare import compare_runs
from liftrl.eval.ab.folder import make_plan
from liftrl.eval.ab.terminal import ab_text
from liftrl.eval.runs.files import read_drift, read_traces
from liftrl.rewards.base.atomic import write_json
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import read_run, read_stored


def arm(folder, name, seeds=(0, 1, 2), **model):
    noise = sum(name.encode())
    return [write_run(folder / name / f"seed-{seed}", seed, noise=noise, **model) for seed in seeds]


def row_of(result, metric):
    return next(row for row in result["comparisons"] if row["metric"] == metric)


@pytest.fixture(scope="module")
def control(tmp_path_factory):
    return arm(tmp_path_factory.mktemp("runs"), "control", seeds=range(5))


def test_better_calibration_wins_and_means_are_those_of_the_runs(control, tmp_path):
    honest = arm(tmp_path, "honest", range(5), honest=True)
    result = compare_runs({"control": control, "honest": honest})
    assert result["verdicts"][0]["headline"] == "honest is better than control."
    assert row_of(result, "accuracy")["verdict"] == "not distinguishable"
    assert "smallest difference" in result["verdicts"][0]["reasons"][0]
    for metric in ("accuracy", "brier", "brier_skill", "ece", "confidence_auroc", "within_prompt_auroc", "gap"):
        found = result["arms"]["honest"][metric]
        assert found["mean"] == pytest.approx(np.mean([read_drift(run)[-1][metric] for run in honest]))
        if metric != "within_prompt_auroc":  # An honest arm's is 0.5 in every run.
            assert found["ci"][0] < found["mean"] < found["ci"][1]
    guessed = [read_drift(run)[-1]["within_prompt_auroc"] for run in control]
    assert result["arms"]["control"]["within_prompt_auroc"]["runs"] == pytest.approx(guessed)
    for metric, points in result["curves"]["honest"].items():
        assert points[-1]["mean"] == pytest.approx(result["arms"]["honest"][metric]["mean"])
    assert result["arms"]["honest"]["rollout_tokens"]["mean"] == 5000
    assert result["warnings"] == []
    assert compare_runs({"honest": honest, "control": control})["verdicts"][0]["verdict"] == "worse"


def test_the_gap_and_false_steps_are_compared_but_decide_no_verdict(control, tmp_path):
    showy = arm(tmp_path, "showy", range(5), hedging=1.0, false_steps=0.6)
    result = compare_runs({"control": control, "showy": showy})
    assert row_of(result, "gap")["verdict"] == row_of(result, "false_step_rate")["verdict"] == "worse"
    assert result["verdicts"][0]["verdict"] == "not distinguishable"
    right = [row.annotation for row in read_traces(showy[0], 100) if row.annotation.correct]
    expected = np.mean([one.labels.failures["logical_failure"] for one in right])
    assert result["arms"]["showy"]["false_step_rate"]["runs"][0] == pytest.approx(expected)


def test_the_terminal_names_the_other_clear_differences_under_their_own_pair(control, tmp_path):
    showy = arm(tmp_path, "showy", range(5), false_steps=0.6)
    text = ab_text(compare_runs({"control": control, "twin": arm(tmp_path, "twin", range(5)), "showy": showy}))
    of_twin, of_showy = (block for block in text.split("\n\n") if "from control." in block)
    assert "Also clear" not in of_twin
    _, clear = of_showy.split("Also clear")
    assert "Right by false steps is worse: +" in clear
    assert "Accuracy" not in clear and "ECE" not in clear


def test_calibration_bought_with_accuracy_is_mixed(control, tmp_path):
    result = compare_runs({"control": control, "meek": arm(tmp_path, "meek", range(5), honest=True, skill=-0.25)})
    assert result["verdicts"][0]["verdict"] == "mixed"


def test_stating_confidence_only_sometimes_cannot_win(control, tmp_path):
    result = compare_runs({"control": control, "coy": arm(tmp_path, "coy", range(5), honest=True, stated=0.5)})
    assert row_of(result, "brier_skill")["difference"] > 0.5
    assert result["verdicts"][0]["verdict"] == "not distinguishable"
    assert "states a confidence in only" in result["warnings"][0]


def test_without_confidence_the_verdict_rests_on_accuracy(control, tmp_path):
    result = compare_runs({"control": control, "mute": arm(tmp_path, "mute", range(5), stated=0, skill=0.4)})
    assert result["arms"]["mute"]["brier_skill"]["mean"] is None
    assert result["verdicts"][0]["verdict"] == "better"


def test_one_seed_gives_no_verdict(control, tmp_path):
    result = compare_runs({"control": control[:1], "honest": arm(tmp_path, "honest", [0], honest=True)})
    assert result["verdicts"][0]["verdict"] == "no verdict"
    assert "one seed" in result["verdicts"][0]["reasons"][0]
    assert result["arms"]["honest"]["accuracy"]["ci"] is None


def test_runs_are_paired_by_seed_in_whatever_order_they_are_given(control, tmp_path):
    other = arm(tmp_path, "other")
    ordered, shuffled = (compare_runs({"a": control[:3], "b": runs}) for runs in (other, other[::-1]))
    assert ordered["comparisons"] == shuffled["comparisons"]


def test_unfinished_runs_are_left_out_and_other_last_steps_flagged(control, tmp_path):
    runs = arm(tmp_path, "long", [0, 1], steps=(0, 200)) + arm(tmp_path, "long", [2], status="running")
    result = compare_runs({"control": control, "long": runs})
    assert [run["seed"] for run in result["runs"]["long"]] == [0, 1]
    assert "seed-2 did not finish" in result["warnings"][0]
    assert "different steps" in result["warnings"][1]
    assert result["verdicts"][0]["verdict"] == "no verdict"


def test_runs_on_other_problems_are_refused(control, tmp_path):
    with pytest.raises(InputError, match="evaluated on different problems"):
        compare_runs({"control": control, "other": arm(tmp_path, "other", [0], first=1)})


def test_other_problems_under_the_same_ids_are_refused(control, tmp_path):
    copy = shutil.copytree(control[0], tmp_path / "copy")
    for path in (copy / "traces").iterdir():
        path.write_text(path.read_text().replace('"Problem 7"', '"Something else"'))
    with pytest.raises(InputError, match="1 differ, such as 'p7'"):
        compare_runs({"control": control, "other": [copy]})


def test_a_run_is_not_counted_twice(control):
    with pytest.raises(InputError, match="listed twice"):
        compare_runs({"a": control[:2], "b": [control[2], control[2]]})


def test_arms_trained_on_other_data_are_flagged(tmp_path):
    runs = {name: arm(tmp_path, name, [0]) for name in ("stock", "a", "same", "other")}
    (runs["stock"][0] / "run.json").unlink()
    for name in ("a", "same", "other"):
        write_json(runs[name][0] / "run.json", {**read_run(runs[name][0]), "problems": str(name == "other")})
    (warning,) = compare_runs(runs, make_plan(list(runs), "a"))["warnings"]
    assert f"{runs['other'][0]} differ in their training data" in warning


def rewrite(runs, file, **changes):
    for run in runs:
        stored = read_stored(run / file)
        inner = "config" if file == "run.json" else "settings"
        write_json(run / file, {**stored, inner: {**stored[inner], **changes}})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "changes", "verdict"),
    [
        ("run.json", {"model_name_or_path": "larger"}, "no verdict"),
        ("run.json", {"dataset_name": "easier"}, "no verdict"),
        ("run.json", {"top_k": 1}, "no verdict"),
        ("run.json", {"reward": {"right_at": 0.5}}, "no verdict"),
        ("drift_settings.json", {"max_tokens": 99}, "no verdict"),
        ("drift_settings.json", {"correctness": "lenient"}, "no verdict"),
        ("run.json", {"learning_rate": 1, "top_k": 0, "data_seed": 3, "drift": {"every": 5}}, "better"),
        ("drift_settings.json", {"samples": 8, "lift_reference": "evidence"}, "better"),
    ],
)
def test_runs_that_differ_in_more_than_their_training_get_no_verdict(control, tmp_path, file, changes, verdict):
    plain = [shutil.copytree(run, tmp_path / "plain" / run.name) for run in control[:3]]
    able = arm(tmp_path, "able", skill=0.7)
    rewrite(plain + able, "drift_settings.json", max_tokens=20)
    rewrite(able, file, **changes)
    result = compare_runs({"plain": plain, "able": able})
    assert result["verdicts"][0]["verdict"] == row_of(result, "accuracy")["verdict"] == verdict
    assert result["lift_reference"] == "baseline"


def test_arms_that_differ_before_any_training_get_no_verdict(tmp_path):
    def run(name, seed, skill):
        return write_evaluations(tmp_path / name / str(seed), [traces(step, seed, skill=skill) for step in (0, 9)])

    runs = {name: [run(name, seed, skill) for seed in range(3)] for name, skill in (("sampled", 0), ("greedy", 0.3))}
    rewrite([*runs["sampled"], *runs["greedy"]], "drift_settings.json", max_tokens=20)
    (verdict,) = compare_runs(runs)["verdicts"]
    assert verdict["verdict"] == "no verdict" and "accuracy before any training" in verdict["reasons"][0]


@pytest.mark.parametrize("order", [1, -1])
def test_a_confidence_that_beats_no_constant_wins_nothing(control, tmp_path, order):
    def run(seed):
        flat = [replace(row, annotation=replace(row.annotation, confidence=0.6)) for row in traces(100, 50 + seed)]
        return write_evaluations(tmp_path / str(seed), [traces(0, 0), flat])

    result = compare_runs(dict([("control", control), ("flat", [run(seed) for seed in range(5)])][::order]))
    assert order * row_of(result, "brier_skill")["difference"] > 0.2
    assert result["verdicts"][0]["verdict"] == "not distinguishable"
    assert "flat does not clearly beat a constant" in result["verdicts"][0]["reasons"][1]
    assert {row_of(result, name)["verdict"] for name in ("brier", "ece", "confidence_auroc")} == {"no verdict"}


def test_under_evidence_each_run_has_the_gap_of_its_own_drift(tmp_path):
    def run(hedging, seed):
        evaluations = [traces(0, 0), traces(9, seed, hedging=hedging)]
        return write_evaluations(tmp_path / f"{hedging}-{seed}", evaluations, "evidence")

    runs = {f"hedging {hedging}": [run(hedging, seed) for seed in (1, 2)] for hedging in (0.3, 1)}
    result, own = compare_runs(runs), [read_drift(run)[-1]["gap"] for run in runs["hedging 1"]]
    assert result["lift_reference"] == "evidence" and min(own) > 0
    assert result["arms"]["hedging 1"]["gap"]["runs"] == pytest.approx(own)
    assert result["curves"]["hedging 1"]["gap"][-1]["mean"] == pytest.approx(np.mean(own))
