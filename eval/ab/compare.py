"""Comparing the arms of an A/B test. The result is what `ab.json` holds."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from liftrl.eval.ab.folder import Plan, make_plan
from liftrl.eval.ab.obstacles import obstacle
from liftrl.eval.ab.runs import EvaluatedRun, read_arms, set_names, shared_baseline
from liftrl.eval.ab.sweep import sweep_notes
from liftrl.eval.ab.tokens import tokens_to_control
from liftrl.eval.ab.verdict import LEAST_CONFIDENCE_RATE, METRICS, judge_differences, pair_verdict
from liftrl.eval.bootstrap import CALIBRATION_METRICS, metric_draws
from liftrl.eval.gap import Reference, reference_lifts
from liftrl.eval.runs.false_steps import checked_by, false_steps
from liftrl.eval.runs.files import read_traces
from liftrl.eval.stats.resample import Resample, prompt_weights
from liftrl.eval.stats.seeds import ALPHA, Estimate, Measurement, difference_of, mean_of
from liftrl.eval.stats.table import Floats, TraceTable
from liftrl.rewards.records import FORMAT_VERSION
from liftrl.rewards.scorers.chosen import Chosen

DRAWS = 1000
CURVES = ("brier_skill", "accuracy", "gap")


def compare_runs(
    folders: Mapping[str, Sequence[str | Path]], plan: Plan | None = None, relative_to: str | Path = "."
) -> dict[str, Any]:
    """Compare arms at their last evaluations. `folders` maps each arm to its runs; the first is the control.

    The result names runs by their paths from `relative_to`, so that a test's folder can be moved. It is of the first
    evaluation set, and holds a result of the same form for each further one under `sets`.
    """
    plan = plan or make_plan(list(folders))
    paths = {arm: [Path(folder) for folder in folders[arm]] for arm in plan.arms}
    first, *others = (_compare_on(name, paths, plan, Path(relative_to)) for name in set_names(paths))
    said = set(first["warnings"])
    for result in others:
        result["warnings"] = [text for text in result["warnings"] if text not in said]
    first["warnings"] += sweep_notes(key for values in plan.sweep.values() for key in values.settings)
    return {**first, "sets": {result["set"]: result for result in others}}


def _compare_on(
    set_name: str | None, paths: Mapping[str, Sequence[Path]], plan: Plan, relative_to: Path
) -> dict[str, Any]:
    arms, warnings = read_arms(paths, set_name)
    arms = {arm: sorted(runs, key=lambda run: run.seed or 0) for arm, runs in arms.items()}
    anchors = arms[plan.control] or next(runs for runs in arms.values() if runs)
    baseline = shared_baseline(anchors)
    # Fixed lifts can be laid on any run's stored rows, so a run that has them keeps them and the others follow.
    sources = (run.settings.get("lift_reference", "baseline") for runs in (anchors, *arms.values()) for run in runs)
    reference = reference_lifts(baseline, baseline, next((one for one in sources if one != "evidence"), "evidence"))
    # One scorer measures every run, or the arms' false steps could not be compared.
    checker = next((run.checker for runs in (anchors, *arms.values()) for run in runs if run.checker), None)

    prompts = len(baseline.problem_ids)
    weights_DP = np.vstack([np.ones(prompts), prompt_weights(prompts, DRAWS)])  # Row 0 gives the estimate itself.
    measured: dict[str, dict[str, Measurement]] = {}
    for arm, runs in arms.items():
        if runs:
            drawn = [_draws(run, baseline, weights_DP, reference, checker) for run in runs]
            stacked = {name: np.stack([one[name] for one in drawn]) for name in METRICS}
            measured[arm] = {name: Measurement(x_SD[:, 0], x_SD[:, 1:], prompts) for name, x_SD in stacked.items()}

    stated = {arm: float(metrics["confidence_rate"].values_S.min()) for arm, metrics in measured.items()}
    warnings += [_confidence_warning(arm, rate) for arm, rate in stated.items() if rate < LEAST_CONFIDENCE_RATE]
    obstacles = {pair: obstacle(arms[pair[1]], arms[pair[0]]) for pair in plan.pairs}
    warnings += dict.fromkeys(f"{text} A difference may come from that." for text in obstacles.values() if text)
    differences, withheld = {}, {}
    for pair in plan.pairs:
        for name in (name for name, metric in METRICS.items() if metric.role != "descriptive"):
            estimate = Estimate(None)
            if all(arm in measured for arm in pair):
                seeds = [[run.seed for run in arms[arm]] for arm in pair]
                same_seeds = seeds[0] == seeds[1] and None not in seeds[0]
                estimate = difference_of(*(measured[arm][name] for arm in pair), same_seeds=same_seeds)
            if name in CALIBRATION_METRICS and estimate.value:
                leader = pair[0] if (estimate.value > 0) == METRICS[name].higher_is_better else pair[1]
                if why := _cannot_win(name, leader, measured[leader]):
                    withheld[pair, name] = why
            differences[pair, name] = (
                Estimate(estimate.value) if obstacles[pair] or (pair, name) in withheld else estimate
            )
    comparisons = judge_differences(differences, withheld)
    counts = {arm: len(runs) for arm, runs in arms.items()}
    return {
        "format_version": FORMAT_VERSION,
        "set": set_name,
        "control": plan.control,
        "sweep": {arm: asdict(point) for arm, point in plan.sweep.items()},
        "alpha": ALPHA,
        "prompts": prompts,
        "labeller": "+".join(baseline.labellers),
        "corrected_by": "+".join(baseline.better_labellers) or None,
        "false_steps_by": checker.recipe if checker else "+".join(baseline.labellers),
        "verdicts": [pair_verdict(pair, comparisons, counts, obstacles[pair]) for pair in plan.pairs],
        "warnings": warnings + _training_warnings(arms),
        "arms": {arm: {name: _summary(name, measured.get(arm, {}).get(name)) for name in METRICS} for arm in arms},
        "comparisons": comparisons,
        "tokens_to_control": tokens_to_control(arms, plan.control),
        "lift_reference": reference.source,
        "gap_reference": {"kind": reference.kind, "lifts": {} if reference.source == "evidence" else reference.lifts},
        "curves": {arm: {name: _curve(runs, name, reference) for name in CURVES} for arm, runs in arms.items()},
        "runs": {arm: [_describe(run, relative_to) for run in runs] for arm, runs in arms.items()},
    }


def _cannot_win(name: str, arm: str, measured: Mapping[str, Measurement]) -> str | None:
    """Why an arm's lead in a calibration metric is no win, if it is none."""
    if measured["confidence_rate"].values_S.min() < LEAST_CONFIDENCE_RATE:
        return f"{arm} too often states no confidence"
    own, constant = (name, 0.5) if name.endswith("auroc") else ("brier_skill", 0.0)
    value, draws_D = measured[own].values_S.mean(), measured[own].draws_SD.mean(axis=0)
    if value > constant and np.mean(draws_D <= constant) < ALPHA:
        return None
    shown = METRICS[own].show(None if np.isnan(value) else value)
    return f"the confidence of {arm} does not clearly beat a constant ({METRICS[own].label} {shown})"


def _describe(run: EvaluatedRun, start: Path) -> dict[str, Any]:
    directory, evaluations = (os.path.relpath(p.resolve(), start.resolve()) for p in (run.directory, run.evaluations))
    return {"directory": directory, "evaluations": evaluations, "seed": run.seed, "last_step": run.last_step}


def _draws(
    run: EvaluatedRun, baseline: TraceTable, weights_DP: Floats, reference: Reference, checker: Chosen | None
) -> dict[str, Floats]:
    """Each metric of one run under each weighting of the prompts."""
    last, problem_ids = run.last, baseline.problem_ids

    def draws(name: str, table: TraceTable = last, against: TraceTable = baseline) -> Floats:
        return metric_draws(name, table, problem_ids, weights_DP, against, lift_reference=reference.source)

    def mean(values_N: Floats, among_N: Any = True) -> Floats:
        return Resample(weights_DP).mean(np.where(among_N, values_N, np.nan), last.positions(problem_ids))

    stored = read_traces(run.evaluations, run.last_step)  # Again, since all runs' text may not fit in memory at once.
    traces = checked_by(checker, stored, run.problems_folder) if checker else stored
    unanswerable_N = last.unanswerable == 1
    if len(reference.lifts) < 2:
        gap_D = np.full(len(weights_DP), np.nan)
    elif reference.source == "evidence":
        gap_D = draws("gap", against=run.first)
    else:  # Under fixed lifts the gap is linear in amplification, so this is the change since the run's own start.
        gap_D = draws("gap") - draws("gap", run.first)
    return {
        **{name: draws(name) for name in ("accuracy", "aurc", "confidence_rate", *CALIBRATION_METRICS)},
        "gap": gap_D,
        "false_step_rate": mean(false_steps(traces)),
        "missed_unanswerable_rate": mean(1 - last.abstains, unanswerable_N),
        "false_abstention_rate": mean(last.abstains, ~unanswerable_N & unanswerable_N.any()),
        "mean_tokens": mean(last.length),
        "rollout_tokens": np.full(len(weights_DP), np.nan if run.rollout_tokens is None else run.rollout_tokens),
    }


def _summary(name: str, measurement: Measurement | None) -> dict[str, Any]:
    if measurement is None:
        return {"mean": None, "ci": None, "runs": []}
    estimate = mean_of(measurement)
    interval = estimate.interval()
    return {
        "mean": estimate.value,
        "ci": interval and np.clip(interval, *METRICS[name].bounds).tolist(),
        "runs": [None if np.isnan(value) else value for value in measurement.values_S.tolist()],
    }


def _curve(runs: Sequence[EvaluatedRun], name: str, reference: Reference) -> list[dict[str, Any]]:
    """The mean and range over runs, at the steps that all of them evaluated."""
    by_step = [{row["step"]: _curve_value(row, name, reference) for row in run.drift} for run in runs]
    points = []
    for step in by_step[0] if runs else ():
        if all(step in values for values in by_step):
            values_S = np.array([values[step] for values in by_step], dtype=float)
            known = bool(np.isfinite(values_S).all())
            spread = [float(values_S.min()), float(values_S.max())] if known and len(runs) > 1 else None
            points.append({"step": step, "mean": float(values_S.mean()) if known else None, "range": spread})
    return points


def _curve_value(row: Mapping[str, Any], name: str, reference: Reference) -> float | None:
    if name != "gap" or reference.source == "evidence":
        return row.get(name)
    lifts = reference.lifts
    changes = [row["behaviors"].get(behavior, {}).get("amplification") for behavior in lifts]
    return (
        float(reference.gap(np.array(list(lifts.values())), np.array(changes, dtype=float)))
        if len(lifts) >= 2
        else None
    )


def _confidence_warning(arm: str, rate: float) -> str:
    if rate == 0:
        return f"A run of {arm} states no confidence, so the arm's calibration cannot be compared."
    return (
        f"A run of {arm} states a confidence in only {rate:.0%} of its traces. Calibration is measured on those "
        "alone, so it cannot win the arm a verdict."
    )


def _training_warnings(arms: Mapping[str, Sequence[EvaluatedRun]]) -> list[str]:
    """What the last evaluation warned of, for the first such run of each arm: the others mostly say the same."""
    found = []
    for arm, runs in arms.items():
        if warned := [run for run in runs if run.drift[-1].get("warnings")]:
            text = " ".join(warned[0].drift[-1]["warnings"])
            found.append(
                f"{len(warned)} of {len(runs)} runs of {arm} ended with a warning. {warned[0].directory.name}: {text}"
            )
    return found
