"""The report of one training run, evaluated as it trained or afterwards by `liftrl track`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from liftrl.eval.bootstrap import metric_draws
from liftrl.eval.display.labels import labelled_by
from liftrl.eval.display.numbers import CHANGE, PERCENT, POINTS, SCORE, Row, show, show_interval
from liftrl.eval.report.charts.summary import amplification_chart, drift_chart
from liftrl.eval.report.page import Finding, Page, Section, on_set, title_of
from liftrl.eval.report.sections.summary import (
    AMPLIFICATION_INTRO,
    GAP_INTRO,
    behavior_tables,
    calibration_section,
    examples_sections,
    gap_sentences,
    metrics_table,
    reconsideration_sections,
    silence_sentences,
    stored_examples,
)
from liftrl.eval.runs.files import read_drift, read_traces, read_train_log, trace_table, traces_path
from liftrl.eval.stats.intervals import ENOUGH_PROMPTS
from liftrl.eval.stats.resample import percentile_interval, prompt_weights
from liftrl.rewards.base.stored_files import TRACK_FOLDER, read_run

_VERDICT_METRICS = {"accuracy": ("Accuracy", PERCENT, POINTS), "brier_skill": ("Brier skill", SCORE, CHANGE)}
_STRETCHES = 4


def run_page(directory: Path, sets: Mapping[str | None, Mapping[str, Path]]) -> Page:
    """Each set of problems has named series of evaluations. Its first gives its verdict; the others join its curves.

    The page is of the first set, with a verdict for each other one and a section that compares them all.
    """
    sets = {name: sets[name] for name in sorted(sets, key=lambda name: name or "")}
    (first_set, folders), *others = sets.items()
    series = {name: read_drift(folder) for name, folder in folders.items()}
    (main, folder), rows = next(iter(folders.items())), next(iter(series.values()))
    first, last = rows[0], rows[-1]
    trained = directory.resolve().parent if directory.resolve().name == TRACK_FOLDER else directory
    run = read_run(trained)
    config = run.get("config") or {}
    facts = [
        config.get("model_name_or_path"),
        config.get("dataset_name"),
        (grader := (config.get("reward") or {}).get("correctness")) and f"graded by {grader}",
        f"{last['traces']:,} traces of {last['prompts']:,} held-out problems at each evaluation",
        main if len(series) > 1 or main != "during training" else None,
        labelled_by(last),
    ]
    page = Page("training run", title_of(directory), [str(fact) for fact in facts if fact])
    page.findings = [on_set(first_set, _finding(folder, first, last))]
    if run.get("status") == "running":
        page.warnings.append("This run has not finished. The report shows it as far as it got.")
    page.warnings += dict.fromkeys(warning for found in series.values() for warning in found[-1].get("warnings", ()))
    if earlier := [row for row in rows[:-1] if row.get("warnings")] if not last.get("warnings") else None:
        page.warnings += [f"At step {earlier[-1]['step']}, and no longer: {text}" for text in earlier[-1]["warnings"]]
    by_set = {first_set or "held out": rows}
    for set_name, its_folders in others:
        its_folder = next(iter(its_folders.values()))
        by_set[f"set {set_name}"] = its_rows = read_drift(its_folder)
        page.findings.append(on_set(set_name, _finding(its_folder, its_rows[0], its_rows[-1])))
        page.warnings += [f"On the set {set_name}: {text}" for text in its_rows[-1].get("warnings", ())]

    ends = {f"Step {row['step']}": row for row in (first, last)}
    tables = [metrics_table("", "", ends)]
    for name, found in series.items():
        if len(found) > 2 or name != main:
            by_step = {str(row["step"]): row for row in found}
            tables.append(metrics_table(f"Every evaluation ({name})", "Step", by_step, folded=True))
    page.sections = [
        Section(
            "Amplification against lift",
            f"{AMPLIFICATION_INTRO} Each path runs through the checkpoints and ends at its numbered dot.",
            [amplification_chart({f"Step {first['step']} to {last['step']}": rows})],
            behavior_tables(last, f"At step {last['step']}"),
        ),
        Section("Gap and drift", GAP_INTRO, [drift_chart(series)], tables),
        calibration_section(dict(reversed(ends.items()))),
        *([_sets_section(by_set)] if others else []),
        *reconsideration_sections("Steps", _stretches(read_train_log(trained))),
        *examples_sections(stored_examples(folder, last["step"]), f"Held-out traces at step {last['step']}"),
    ]
    return page


def _sets_section(by_set: Mapping[str, Sequence[Row]]) -> Section:
    intro = (
        "The same checkpoints on each set of problems. A confidence that was learned on one kind of problem need not "
        "hold on another, so compare Brier skill and AUROC between the sets."
    )
    last = {name: rows[-1] for name, rows in by_set.items()}
    charts = [
        replace(chart, name=f"sets_{chart.name}") for chart in (drift_chart(by_set), *calibration_section(last).charts)
    ]
    ends = {f"{name}, step {row['step']}": row for name, rows in by_set.items() for row in (rows[0], rows[-1])}
    return Section("Evaluation sets", intro, charts, [replace(metrics_table("", "Set", ends), wandb_key="sets")])


def _finding(folder: Path, first: Row, last: Row) -> Finding:
    if first is last:
        found = [f"{name} is {show(last.get(key), style)}." for key, (name, style, _) in _VERDICT_METRICS.items()]
        return Finding(f"There is one evaluation, at step {last['step']}, so no change can be seen yet.", found)
    intervals = _change_intervals(folder, first["step"], last["step"])
    directions, reasons = {}, []
    for key, (name, style, change_style) in _VERDICT_METRICS.items():
        if first.get(key) is None or last.get(key) is None:
            known = [row for row in (first, last) if row.get(key) is not None]
            only = "".join(f" at both ends; it is {show(row[key], style)} at step {row['step']}" for row in known)
            reasons.append(f"{name} cannot be estimated{only}.")
            continue
        reason = f"{name} went from {show(first[key], style)} to {show(last[key], style)}"
        if interval := intervals.get(key):
            directions[key] = "rose" if interval[0] > 0 else "fell" if interval[1] < 0 else "did not clearly change"
            unit = " points" if change_style == POINTS else ""
            reason += f" (95% interval of the change: {show_interval(interval, change_style)}{unit})"
        reasons.append(f"{reason}.")
    if last["prompts"] < ENOUGH_PROMPTS:
        reasons.append(f"Testing a change takes at least {ENOUGH_PROMPTS} held-out problems. Raise drift.problems.")
    if last.get("confidence_rate") == 0:
        reasons.append("No trace states a confidence. To train one, ask for it in the prompt, or warm the model up.")
    if last.get("brier_skill") is not None and last["brier_skill"] <= 0:
        reasons.append("Stated confidence is no better than always stating the same number.")
        if directions.get("brier_skill") == "rose":
            directions["brier_skill"] = "rose, but not above a constant's"
    reasons += [*silence_sentences(last), *gap_sentences(last)]
    reasons.append(
        "This is one run, so the intervals cover the choice of prompts and not of seed. An A/B test covers both."
    )
    names = {"accuracy": "accuracy", "brier_skill": "Brier skill"}
    changes = " and ".join(f"{names[key]} {direction}" for key, direction in directions.items())
    if len(directions) == 2 and len(set(directions.values())) == 1:
        changes = f"accuracy and Brier skill {directions['accuracy']}"
    moved = frozenset(directions.values()) & {"rose", "fell"}
    tone = "mixed" if len(moved) == 2 else "good" if "rose" in moved else "bad" if moved else "neutral"
    return Finding(
        f"From step {first['step']} to {last['step']}, {changes or 'no change could be tested'}.", reasons, tone
    )


def _change_intervals(folder: Path, *steps: int) -> dict[str, tuple[float, float] | None]:
    """Paired by prompt, which the two evaluations' own intervals are not."""
    if not all(traces_path(folder, step).exists() for step in steps):
        return {}
    before, after = (trace_table(read_traces(folder, step)) for step in steps)
    problem_ids = sorted({*before.problem_ids, *after.problem_ids})
    if len(problem_ids) < ENOUGH_PROMPTS:  # A bootstrap of a handful would claim too much.
        return {}
    weights_DP = np.vstack([np.ones(len(problem_ids)), prompt_weights(len(problem_ids), 1000)])
    intervals = {}
    for key in _VERDICT_METRICS:
        change_D = metric_draws(key, after, problem_ids, weights_DP) - metric_draws(
            key, before, problem_ids, weights_DP
        )
        value = None if np.isnan(change_D[0]) else float(change_D[0])
        intervals[key] = percentile_interval(value, change_D[1:], len(problem_ids))
    return intervals


def _stretches(logs: Sequence[Row]) -> dict[str, Sequence[Row]]:
    logs = [log for log in logs if "reconsider/gate_rate" in log]
    size = max(1, math.ceil(len(logs) / _STRETCHES))
    parts = [logs[start : start + size] for start in range(0, len(logs), size)]
    named = {" to ".join(dict.fromkeys(str(log["step"]) for log in (part[0], part[-1]))): part for part in parts}
    return {**named, "All": logs} if len(named) > 1 else {"All": logs}
