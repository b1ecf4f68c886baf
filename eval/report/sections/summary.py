"""The sections that a run, an audit and an A/B test have in common."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from liftrl.eval.ab.verdict import LEAST_CONFIDENCE_RATE
from liftrl.eval.display.gap import gap_text
from liftrl.eval.display.labels import failures_note, labels_note, words
from liftrl.eval.display.numbers import PERCENT, POINTS, SCORE, Row, show
from liftrl.eval.report.charts.summary import reliability_chart, risk_coverage_chart
from liftrl.eval.report.examples import Example, choose_examples
from liftrl.eval.report.page import Section, Table, figures_table
from liftrl.eval.runs.files import traces_path
from liftrl.rewards.base.stored_files import read_stored_rows

LIFT_INTRO = (
    "Lift is how much more often a trace with a behaviour is right than one without. Taken within a prompt, it is not "
    "confounded by difficulty."
)
AMPLIFICATION_INTRO = (
    f"{LIFT_INTRO} Amplification is how much more common the behaviour is than at the baseline. "
    "Top right, useful behaviours grew; top left, the model does more of what does not go with right answers."
)
GAP_INTRO = (
    "The gap is above 0 when low-lift behaviours grew more than high-lift ones. Paying for a behaviour closes the gap "
    "by construction, so judge a reward by accuracy and calibration. Brier skill is above 0 when stated confidence "
    "beats the best constant."
)
_HEADLINE_METRICS = {
    "accuracy": ("Accuracy", PERCENT),
    "brier_skill": ("Brier skill", SCORE),
    "brier": ("Brier", SCORE),
    "confidence_auroc": ("AUROC", SCORE),
    "within_prompt_auroc": ("Within-prompt AUROC", SCORE),
    "ece": ("ECE", SCORE),
    "aurc": ("Risk-coverage area", SCORE),
    "gap": ("Gap", SCORE),
    "reasoning_rate": ("Shows its reasoning", PERCENT),
    "false_step_rate": ("Right by false steps", PERCENT),
    "recovery_rate": ("Recovery", PERCENT),
    "missed_unanswerable_rate": ("Unanswerable, but answered", PERCENT),
    "false_abstention_rate": ("Answerable, but declined", PERCENT),
}


def silence_sentences(row: Row) -> list[str]:
    if not 0 < (row.get("confidence_rate") or 0) < LEAST_CONFIDENCE_RATE:
        return []
    return [f"Only {row['confidence_rate']:.0%} of traces state a confidence, and calibration is measured on those."]


def gap_sentences(row: Row) -> list[str]:
    return [text] if (text := gap_text(row)) else []


def metrics_table(title: str, first_column: str, rows: Mapping[str, Row], folded: bool = False) -> Table:
    recovers = any(row.get("recovery_rate") is not None for row in rows.values())
    note = "Recovery is the accuracy of traces with a detected failure." if recovers else ""
    return figures_table(title, first_column, rows.items(), _HEADLINE_METRICS, note=note, folded=folded)


def behavior_tables(row: Row, title: str) -> list[Table]:
    columns = {
        "baseline_prevalence": ("Baseline share", PERCENT),
        "prevalence": ("Share of traces", PERCENT),
        "amplification": ("Amplification", POINTS),
        "within_prompt_lift": ("Within-prompt lift", POINTS),
        "lift": ("Pooled lift", POINTS),
        "length_controlled_lift": ("Lift at equal length", POINTS),
    }
    behaviors = [(words(name), one) for name, one in row["behaviors"].items()]
    failures = [
        (words(name), one) for name, one in (row.get("failures") or {}).items() if one["prevalence"] is not None
    ]
    note = f"Amplification and lift are in percentage points. {labels_note(row)}"
    return [
        figures_table(title, "Behaviour", behaviors, columns, note=note, wandb_key="behaviors"),
        figures_table(
            "Failures", "Failure", failures, {"prevalence": columns["prevalence"]}, note=failures_note(row), folded=True
        ),
    ]


def calibration_section(summaries: Mapping[str, Row]) -> Section:
    diagrams = {name: row.get("reliability") for name, row in summaries.items()}
    if not any(diagrams.values()):
        return Section("Calibration", "No trace with a verdict states a confidence, so calibration cannot be measured.")
    intro = (
        "A calibrated model lies on the dashed line; below it, the model is overconfident. Larger dots hold more "
        "traces. If nearly all traces state one confidence, it tells nothing, however close to the line. AUROC is how "
        "often a right trace states more confidence than a wrong one. Within-prompt AUROC compares only samples of "
        "one prompt, so knowing which prompts are hard cannot raise it above 0.5."
    )
    charts = [reliability_chart(diagrams)]
    curves = {name: row.get("risk_coverage") for name, row in summaries.items()}
    if any(curves.values()):  # Older files have none.
        charts.append(risk_coverage_chart(curves))
        intro += (
            " Risk is the error rate when the model answers only at or above a threshold of confidence. The smaller "
            "the area under it, the better; a constant confidence has an area equal to the error rate."
        )
    return Section("Calibration", intro, charts)


def reconsideration_sections(first_column: str, logs: Mapping[str, Sequence[Row]]) -> list[Section]:
    """A row for each named stretch of training logs. Nothing if no rollout met the gate."""
    rows = [
        [name, *_reconsidered(gated)]
        for name, found in logs.items()
        if (gated := [log for log in found if log.get("reconsider/gate_rate") is not None])
    ]
    if not any(log.get("reconsider/gate_rate") for found in logs.values() for log in found):
        return []
    intro = (
        "What a second pass did to the training rollouts that got one. They are mostly unlucky draws, so even "
        "a useless cue shows a gain here. Only a resample control, or liftrl study, shows whether the cue helps."
    )
    columns = [first_column, "Gated", "Wrong → right", "Right → wrong", "Net (points)", "Extra tokens per rollout"]
    note = "Wrong → right, right → wrong and net are shares of the gated rollouts; the other two, of all rollouts."
    return [Section("Reconsideration", intro, tables=[Table("", columns, rows, note, wandb_key="reconsideration")])]


def stored_examples(folder: Path, step: int, **options: Any) -> list[Example]:
    return choose_examples(read_stored_rows(traces_path(folder, step)), **options)


def examples_sections(examples: Sequence[Example], source: str) -> list[Section]:
    intro = (
        f"{source}, chosen to be telling rather than typical. Highlights are the labeller's evidence, in the colours "
        "of the labels below each trace; point at one for its name."
    )
    return [Section("Example traces", intro, examples=examples)] if examples else []


def _reconsidered(logs: Sequence[Row]) -> list[str]:
    def among_gated(name: str) -> float | None:
        pairs = [(log[name], log["reconsider/gate_rate"]) for log in logs if log.get(name) is not None]
        return fmean(*zip(*pairs, strict=True)) if any(weight for _, weight in pairs) else None

    helped, hurt = among_gated("reconsider/wrong_to_right"), among_gated("reconsider/right_to_wrong")
    tokens = [
        log["reconsider/second_pass_tokens"] for log in logs if log.get("reconsider/second_pass_tokens") is not None
    ]
    return [
        show(fmean(log["reconsider/gate_rate"] for log in logs), PERCENT),
        show(helped, PERCENT),
        show(hurt, PERCENT),
        show(None if helped is None or hurt is None else helped - hurt, POINTS),
        show(fmean(tokens) if tokens else None, ",.1f"),
    ]
