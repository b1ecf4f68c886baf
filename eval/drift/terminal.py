"""A run's evaluations in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from liftrl.eval.display.gap import gap_text
from liftrl.eval.display.labels import labels_note
from liftrl.eval.display.numbers import Row, show, show_interval
from liftrl.eval.display.terminal import LEGEND, Column, paragraphs, records_table, table, wrap
from liftrl.eval.runs.files import read_drift, stored_sets

_DRIFT: tuple[Column, ...] = (
    ("step", "step", "d"),
    ("accuracy %", "accuracy", "%"),
    ("no answer %", "no_answer_rate", "%"),
    ("Brier skill", "brier_skill", "z.2f"),
    ("AUROC", "confidence_auroc", "z.2f"),
    ("within prompt", "within_prompt_auroc", "z.2f"),
    ("entropy", "entropy", "z.2f"),
    ("gap", "gap", "z.2f"),
)
_SHIFTS: tuple[Column, ...] = (
    ("traces", "traces", "d"),
    ("shift %", "shift_rate", "%"),
    ("right % with", "accuracy_with", "%"),
    ("right % without", "accuracy_without", "%"),
    ("within a problem", "within_prompt_difference", "+"),
)
_MEASURES = {
    "accuracy": "accuracy",
    "reasoning_rate": "shows its reasoning",
    "false_step_rate": "right by false steps",
    "brier": "Brier",
    "brier_skill": "Brier skill",
    "ece": "ECE",
    "confidence_auroc": "confidence AUROC",
    "within_prompt_auroc": "within-prompt AUROC",
    "aurc": "risk-coverage area",
    "confidence_rate": "states a confidence",
    "missed_unanswerable_rate": "answers the unanswerable",
    "false_abstention_rate": "abstains on the answerable",
    "entropy": "entropy (nats)",
    "gap": "amplification-lift gap",
}
_PLAINLY = (
    ("accuracy", ".0%", "Right answers went from {before} to {now}."),
    (
        "confidence_auroc",
        ".0%",
        "A right answer states a higher confidence than a wrong one {now} of the time, against {before} at the start. "
        "Chance is 50%.",
    ),
    (
        "brier_skill",
        "z.2f",
        "Brier skill, which scores the stated confidence, went from {before} to {now}. Always stating the average "
        "accuracy would score 0, and knowing every verdict 1.",
    ),
)


def before_after_text(rows: Sequence[Row], name: str | None = None) -> str:
    """The table that closes a run: its first evaluation beside its last."""
    first, last = rows[0], rows[-1]

    def line(label: str, before: Row, now: Row, key: str) -> list[str]:
        return [label, show(before.get(key)), show(now.get(key)), show_interval(now.get(f"{key}_ci"))]

    lines = [
        ["held out" if name is None else f"set {name}", f"step {first['step']}", f"step {last['step']}", "95% interval"]
    ]
    for key, label in _MEASURES.items():
        if last.get(key) is not None or not key.endswith(("unanswerable_rate", "abstention_rate", "step_rate")):
            lines.append(line(label, first, last, key))
    lines += [[""] * 4, ["share of traces that show", "", "", ""]]
    lines += [
        line(name, first["behaviors"].get(name, {}), now, "prevalence") for name, now in last["behaviors"].items()
    ]
    notes = [gap_text(last), labels_note(last), *(f"Warning: {text}" for text in last["warnings"])]
    return paragraphs(table(lines), *map(wrap, filter(None, notes)))


def plain_summary(rows: Sequence[Row]) -> str:
    """The main figures of a run's first and last evaluations, in words that need no glossary."""
    first, last = rows[0], rows[-1]
    lines = [
        text.format(before=show(first[key], style), now=show(last[key], style))
        for key, style, text in _PLAINLY
        if first.get(key) is not None and last.get(key) is not None
    ]
    low, high = last.get("gap_ci") or (0, 0)
    if last.get("clear_lifts") and (high < 0 or low > 0):
        grew = "more" if high < 0 else "less"
        lines.append(f"Behaviours that go with right answers gained {grew} than the others (gap {last['gap']:+.2f}).")
    title = f"In short, on {last['prompts']:,} held-out problems, from step {first['step']} to step {last['step']}:"
    return "\n".join([title, *(wrap(f"- {line}", indent="  ") for line in lines)]) if lines else ""


def closing_text(directory: Path) -> str:
    """`before_after_text` of each of a run's evaluation sets, and then the held-out set's `plain_summary`."""
    sets = {name: read_drift(folder) for name, folder in stored_sets(directory).items()}
    tables = (before_after_text(rows, name) for name, rows in sets.items())
    return paragraphs(*tables, plain_summary(sets[None]) if None in sets else "")


def drift_text(temperature: float, rows: Sequence[Row], name: str | None = None) -> str:
    title = f"Temperature {temperature:g}" + ("" if name is None else f", set {name}")
    warnings = [f"Warning at step {rows[-1]['step']}: {text}" for text in rows[-1]["warnings"]]
    notes = filter(None, [gap_text(rows[-1]), labels_note(rows[-1]), *warnings])
    return paragraphs(records_table(title, _DRIFT, rows), *map(wrap, notes))


def insight_text(result: Row) -> str:
    groups = [
        {"group": f"{label} {row[key]:g}", **row}
        for name, key, label in (
            ("by_step", "step", "step"),
            ("by_temperature", "temperature", "temperature"),
            ("by_entropy", "entropy_bin", "entropy fifth"),
        )
        for row in result[name]
    ]
    overall, aha = result["overall"], result["aha"]
    rows = [{"group": "all", **overall}, *(groups if overall["shifts"] else ())]
    if aha["events"] is None:
        events = "Aha events need a checkpoint with two evaluations before it."
    else:
        counts = [each["events"] for each in aha["sweep"]]
        events = (
            f"Aha events: {aha['events']} in {aha['pairs']} problem-checkpoint pairs (δ1 = {aha['delta1']:g}, "
            f"δ2 = {aha['delta2']:g}, δ3 = {aha['delta3']:g}); shifts placed at random would give "
            f"{aha['expected_by_chance']:.1f}. Across the threshold sweep: {min(counts)} to {max(counts)}."
        )
    return paragraphs(records_table("Mid-trace shifts", (("", "group", ""), *_SHIFTS), rows), wrap(events), LEGEND)
