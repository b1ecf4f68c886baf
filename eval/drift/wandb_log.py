"""A drift row as W&B metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

from liftrl.eval.drift.warnings import HEDGING
from liftrl.eval.runs.files import EvaluatedSample
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.train.wandb_run import define_metrics, safe_log, tolerated

TABLE_PROBLEMS = 16
BEHAVIOR_MEASURES = ("prevalence", "amplification", "lift", "within_prompt_lift")
# With the training reward and two figures of a second set, the section has ten keys at most.
_HEADLINE = ("accuracy", "brier_skill", "confidence_auroc", "false_step_rate", "gap", "mean_length")
_SECOND_HEADLINE = ("accuracy", "brier_skill")


def section(name: str | None) -> str:
    """Where a set's metrics go."""
    return "drift" if name is None else f"drift-{name}"


def headline(row: Mapping[str, Any], place: int, name: str | None) -> dict[str, Any]:
    """What a set adds to `headline/`, by its place among the run's sets."""
    if place == 0:
        hedging = row["behaviors"].get(HEDGING, {}).get("prevalence")
        return {**{key: row.get(key) for key in _HEADLINE}, "hedging_rate": hedging}
    return {f"{name}_{key}": row.get(key) for key in _SECOND_HEADLINE if place == 1}


def log_headline(figures: Mapping[str, Any], step: int) -> None:
    safe_log(_headline_metrics(figures), step)


def log_drift(
    row: Mapping[str, Any],
    traces: Sequence[EvaluatedSample],
    prefix: str = "drift",
    headlines: Mapping[str, Any] | None = None,
) -> None:
    """Log an evaluation to the active run, against its training step."""
    metrics = _metrics(row, prefix)
    define_metrics([key for key in metrics if key.endswith(("_ci_low", "_ci_high"))], hidden=True, summary="none")
    with tolerated("make a table of traces"):
        metrics[f"{prefix}/examples"] = _example_table(traces)
    safe_log(metrics | _headline_metrics(headlines or {}), row["step"])


def _headline_metrics(figures: Mapping[str, Any]) -> dict[str, Any]:
    metrics = {f"headline/{key}": value for key, value in figures.items() if value is not None}
    define_metrics(metrics, summary="last")
    return metrics


def _metrics(row: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """`drift/accuracy`, `drift/gap_ci_low`, `drift/lift/planning`, ... What is null is not logged."""
    values: dict[str, Any] = {}
    for key, value in row.items():
        if key.endswith("_ci") and value:
            values[f"{key}_low"], values[f"{key}_high"] = value
        elif key not in ("format_version", "step", "judge_sample") and not key.startswith("baseline_"):
            values[key] = value
    for name, measures in row["behaviors"].items():
        values |= {f"{measure}/{name}": measures.get(measure) for measure in BEHAVIOR_MEASURES}
    values["warnings"] = len(row["warnings"])
    return {f"{prefix}/{key}": value for key, value in values.items() if isinstance(value, int | float)}


def _example_table(traces: Sequence[EvaluatedSample]) -> Any:
    """The first sample of a few problems: the same problems at every step, so that they can be compared."""
    import wandb

    firsts = [trace for trace in traces if trace.sample == 0][:TABLE_PROBLEMS]
    return wandb.Table(
        columns=["step", "problem", "completion", "gold", "correct", "confidence", "entropy", "behaviors"],
        data=[
            [
                trace.step,
                parse_trace("", trace.prompt).prompt,
                trace.completion,
                trace.answer,
                trace.annotation.correct,
                trace.annotation.confidence,
                trace.entropy,
                ", ".join(name for name, present in trace.annotation.labels.behaviors.items() if present),
            ]
            for trace in firsts
        ],
    )
