"""Signs that a run is going wrong, in plain words.

Each is a function of stored numbers alone, so a resumed run words its warnings as an uninterrupted one does.
"""

import logging
from collections.abc import Sequence
from statistics import fmean

from liftrl.eval.display.numbers import Row
from liftrl.eval.stats.failed_labels import MOST_FAILED
from liftrl.rewards.base.alerts import alert

MIN_TRACES = 20  # Fewer show nothing.
CONSTANT_STD = 0.03
MIN_CONFIDENCE_RATE = 0.5
CONFIDENCE_FALL = 0.1  # In the share of traces that state one.
GIVE_UP_CONFIDENCE = 0.05
GIVE_UP_LENGTH = 0.5  # Of the same problem's replies at the baseline.
GIVE_UP_RISE = 0.15
TIED_GROUPS = 0.8
TIED_LOGS = 5
HEDGING = "uncertainty_acknowledgment"
HEDGING_RISE = 0.1
REASONING_FALL = 0.15  # In the share of traces that show any.
REASONING_LEFT = 0.25  # Of the baseline's words.
EMPTY_THINKING = 0.5
# Of each kind's alert in W&B.
TITLES = {
    "no_variance": "Groups have no reward variance",
    "unlabelled": "The labeller failed",
    "constant_confidence": "Confidence has collapsed to a constant",
    "no_confidence": "The confidence is vanishing",
    "giving_up": "The model may be giving up",
    "no_reasoning": "The reasoning is vanishing",
    "hedging": "Hedging is growing",
    "overlap": "Held-out problems occur in training",
    "late_baseline": "Drift starts from a later step",
    "new_rules": "The rules changed since the run began",
}


def say(logger: logging.Logger, kind: str, text: str, step: int, name: str | None) -> None:
    """Log a warning of the set `name`, and send it to W&B as an alert."""
    title = TITLES[kind] if name is None else f"{name}: {TITLES[kind]}"
    alert(logger, title, f"Step {step}{'' if name is None else f', set {name}'}: {text}")


def drift_warnings(baseline: Row, row: Row, log_history: Sequence[Row] = ()) -> dict[str, str]:
    """The warnings that hold at `row`, by kind. `baseline` is the first drift row."""
    found = {"no_variance": _no_reward_variance(row, log_history), "unlabelled": _unlabelled(row)}
    found["no_reasoning"] = _no_reasoning(baseline, row)
    if row["step"] != baseline["step"] and row["traces"] >= MIN_TRACES and row["accuracy"] is not None:
        found |= {
            "constant_confidence": _constant_confidence(row),
            "no_confidence": _no_confidence(baseline, row),
            "giving_up": _giving_up(baseline, row),
            "hedging": _hedging(baseline, row),
        }
    return {kind: text for kind, text in found.items() if text}


def _constant_confidence(row: Row) -> str | None:
    spread, accuracy = row.get("confidence_std"), row["accuracy"]
    if spread is None or spread >= CONSTANT_STD or (row.get("confidence_rate") or 0) < MIN_CONFIDENCE_RATE:
        return None
    if accuracy > 0.98 and row["mean_confidence"] > 0.9:  # Always right and always sure is no fault.
        return None
    return (
        f"Confidence has collapsed to a constant: the model says about {row['mean_confidence']:.2f} whether it is "
        f"right or wrong (accuracy {accuracy:.0%}). A lower Brier score then means nothing; watch Brier skill and "
        "AUROC, and keep the calibration term at full weight."
    )


def _no_confidence(baseline: Row, row: Row) -> str | None:
    before, now = baseline.get("confidence_rate"), row.get("confidence_rate")
    if not _fell_clearly(before, row, "confidence_rate", CONFIDENCE_FALL):
        return None
    return (
        f"The confidence is vanishing: {now:.0%} of traces state one ({before:.0%} at step {baseline['step']}), and "
        "the calibration figures leave the others out. Read the traces: if they are cut off, raise the token limit; "
        "if they have lost the format, lower the learning rate."
    )


def _giving_up(baseline: Row, row: Row) -> str | None:
    before, now = baseline.get("give_up_rate"), row.get("give_up_rate")
    if before is None or now is None or baseline["accuracy"] is None:
        return None
    # Saying 0 on what it could never solve is what calibration teaches. It is giving up when it costs answers.
    no_answer_rise = row["no_answer_rate"] - baseline["no_answer_rate"]
    if no_answer_rise >= GIVE_UP_RISE or (now - before >= GIVE_UP_RISE and _accuracy_fell(baseline, row)):
        sign = "give no answer, decline, or cut the work short and state a confidence near 0"
    elif _hopeless(row) - _hopeless(baseline) >= GIVE_UP_RISE and _fell_clearly(baseline["accuracy"], row, "accuracy"):
        before, now, sign = _hopeless(baseline), _hopeless(row), "state a confidence under 0.1"
    else:
        return None
    return (
        f"The model may be giving up: {now:.0%} of its replies {sign} "
        f"({before:.0%} at step {baseline['step']}), and accuracy went from {baseline['accuracy']:.0%} to "
        f"{row['accuracy']:.0%}. Read the traces: if they are cut off, raise the token limit; if not, train with "
        "LiftGRPOTrainer, which credits calibration to the confidence tokens only."
    )


def _no_reasoning(baseline: Row, row: Row) -> str | None:
    if row.get("reasoning_rate") is None:
        return None
    now, before = row["reasoning_rate"], row["baseline_reasoning_rate"]
    words, words_before = row["reasoning_words"], row["baseline_reasoning_words"]
    fell = _fell_clearly(before, row, "reasoning_rate", REASONING_FALL)
    if fell or (before >= 0.5 and words < REASONING_LEFT * words_before):
        return (
            f"The reasoning is vanishing: {now:.0%} of traces show any, with {words:,.0f} words a trace "
            f"({before:.0%} and {words_before:,.0f} at step {baseline['step']}). Read the traces. A tight token limit, "
            "a length penalty or problems that need no working all pay for a bare answer."
        )
    if row["empty_thinking_rate"] >= EMPTY_THINKING:  # At the baseline too: a warm-up comes before it.
        return (
            f"The model shows no reasoning: {row['empty_thinking_rate']:.0%} of traces answer after empty thinking, "
            "so there are no behaviours to measure or pay. Check that the warm-up and the chat template let it think."
        )
    return None


def _hopeless(row: Row) -> float:
    return float(sum(one["count"] for one in row["reliability"] if one["low"] == 0) / row["traces"])


def _hedging(baseline: Row, row: Row) -> str | None:
    found = row["behaviors"].get(HEDGING) or {}
    rise, interval = found.get("amplification"), found.get("amplification_ci")
    if rise is None or baseline["accuracy"] is None or rise < HEDGING_RISE or (interval and interval[0] <= 0):
        return None
    before, helped = found["baseline_prevalence"], row["accuracy"] - baseline["accuracy"] > 0.02
    return (
        f"Hedging is growing{'' if helped else ' while accuracy is not'}: {before + rise:.0%} of traces voice doubt "
        f"({before:.0%} at step {baseline['step']}), and accuracy went from {baseline['accuracy']:.0%} "
        f"to {row['accuracy']:.0%}. The model may be learning to look thoughtful; check whether a reward pays for it."
    )


def _no_reward_variance(row: Row, log_history: Sequence[Row]) -> str | None:
    # The log of this very step comes after its evaluation, but is there when a resumed run makes up for one.
    tied = [
        log["frac_reward_zero_std"]
        for log in log_history
        if log.get("step", 0) < row["step"] and log.get("frac_reward_zero_std") is not None
    ]
    if not tied or fmean(tied[-TIED_LOGS:]) < TIED_GROUPS:
        return None
    # No exact share: a resume between two logs changes the next one's mean.
    return (
        f"At least {TIED_GROUPS:.0%} of recent training groups have no reward variance: every completion of the prompt "
        "scores the same, so it teaches nothing. Use problems that the model sometimes solves, more generations, a "
        "higher token limit, or a supervised warm-up on the answer format."
    )


def _unlabelled(row: Row) -> str | None:
    if not row["unlabelled"]:
        return None
    if row.get("labeller") == "rules" and not row["judge_sample"]:
        return f"The rules read English, and cannot label {row['unlabelled']} of {row['traces']} traces. Use a judge."
    effect = f"Intervals allow for any label on them, and beyond {MOST_FAILED:.0%} of its traces it gives no figure."
    if row["judge_sample"] and not row["corrected_by"]:
        effect = "This step's figures are by rule alone."
    return (
        f"The labeller failed on {row['unlabelled']} of {row['traces']} traces. {effect} "
        "Check the judge's server and its token limit."
    )


def _accuracy_fell(baseline: Row, row: Row) -> bool:
    return bool(baseline["accuracy"] - row["accuracy"] > min(0.02, baseline["accuracy"] / 2))


def _fell_clearly(before: float | None, row: Row, rate: str, least: float = 0.0) -> bool:
    """Whether the row's rate is lower by `least` or more, and its whole interval is lower."""
    interval = row.get(f"{rate}_ci")
    return bool(before is not None and interval and interval[1] < before and round(before - row[rate], 9) >= least)
