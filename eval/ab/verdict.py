"""From paired differences to verdicts in plain words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

from liftrl.eval.ab.folder import Pair
from liftrl.eval.display.numbers import COUNT, PERCENT, SCORE, show
from liftrl.eval.stats.seeds import ALPHA, Estimate, holm

BETTER, WORSE, SAME, MIXED, NONE = "better", "worse", "not distinguishable", "mixed", "no verdict"
# A model can raise its calibration scores by stating no confidence when it is unsure.
LEAST_CONFIDENCE_RATE = 0.9


@dataclass(frozen=True)
class Metric:
    """How a metric is compared and shown. Only `primary` ones decide a verdict."""

    label: str
    role: Literal["primary", "secondary", "descriptive"]
    higher_is_better: bool = False
    style: str = SCORE
    bounds: tuple[float, float] = (0, 1)

    def show(self, value: float | None) -> str:
        return show(value, self.style)

    def show_change(self, value: float | None, sign: str = "+", unit: str = " points") -> str:
        if value is None:
            return "n/a"
        return f"{100 * value:{sign}z.1f}{unit}" if self.style == PERCENT else f"{value:{sign}z.3f}"


METRICS = {
    "accuracy": Metric("Accuracy", "primary", True, PERCENT),
    "brier_skill": Metric("Brier skill", "primary", True, bounds=(-inf, 1)),
    "brier": Metric("Brier", "secondary"),
    "ece": Metric("ECE", "secondary"),
    "confidence_auroc": Metric("Confidence AUROC", "secondary", True),
    "within_prompt_auroc": Metric("Within-prompt AUROC", "secondary", True),
    "aurc": Metric("Risk-coverage area", "secondary"),
    "gap": Metric("Gap", "secondary", bounds=(-2, 2)),
    "false_step_rate": Metric("Right by false steps", "secondary", style=PERCENT),
    "missed_unanswerable_rate": Metric("Unanswerable, but answered", "secondary", style=PERCENT),
    "false_abstention_rate": Metric("Answerable, but declined", "secondary", style=PERCENT),
    "confidence_rate": Metric("States a confidence", "descriptive", style=PERCENT),
    "mean_tokens": Metric("Tokens per trace", "descriptive", style=COUNT, bounds=(0, inf)),
    "rollout_tokens": Metric("Rollout tokens", "descriptive", style=COUNT, bounds=(0, inf)),
}


def judge_differences(
    differences: Mapping[tuple[Pair, str], Estimate], withheld: Mapping[tuple[Pair, str], str] | None = None
) -> list[dict[str, Any]]:
    """The `comparisons` of ab.json: one row for each pair and metric. `withheld` says why some are not tested.

    All primary tests form one Holm family, so the chance of any false verdict in a whole test is at most 5%. Each
    secondary metric is a family of its own, and takes no power from the verdicts.
    """
    families: dict[str, list[tuple[Pair, str]]] = {}
    for pair, name in differences:
        families.setdefault("primary" if METRICS[name].role == "primary" else name, []).append((pair, name))
    rows = {}
    for keys in families.values():
        p_values = [differences[key].p_value() for key in keys]
        tests = max(1, sum(p is not None for p in p_values))
        for key, p_value, adjusted in zip(keys, p_values, holm(p_values), strict=True):
            ((arm, against), name), estimate = key, differences[key]
            if adjusted is None or estimate.value is None:
                verdict = NONE
            elif adjusted >= ALPHA:
                verdict = SAME
            else:
                verdict = BETTER if (estimate.value > 0) == METRICS[name].higher_is_better else WORSE
            rows[key] = {
                "arm": arm,
                "against": against,
                "metric": name,
                "primary": METRICS[name].role == "primary",
                "difference": estimate.value,
                "ci": estimate.interval(),
                "p_value": p_value,
                "p_adjusted": adjusted,
                "detectable": estimate.detectable(ALPHA / tests),  # At Holm's strictest step.
                "verdict": verdict,
                "withheld": (withheld or {}).get(key),
            }
    return [rows[key] for key in differences]


def pair_verdict(
    pair: Pair, comparisons: Sequence[Mapping[str, Any]], runs: Mapping[str, int], obstacle: str | None = None
) -> dict[str, Any]:
    """A row of ab.json's `verdicts`. `runs` counts each arm's usable runs."""
    arm, against = pair
    rows = [row for row in comparisons if (row["arm"], row["against"]) == pair and row["primary"]]
    found = {row["verdict"] for row in rows}
    reasons = [_reason(row) for row in rows]
    fewest = min(pair, key=lambda name: runs[name])
    if obstacle:
        verdict, headline = NONE, f"No verdict on {arm} against {against}."
        reasons = [obstacle, "Runs must share their start model, data, steps and evaluation."]
    elif runs[fewest] < 2:
        verdict, headline = NONE, f"No verdict on {arm} against {against}."
        reasons = [
            f"{fewest} has one run, and one seed cannot tell a reward from luck. Use at least three."
            if runs[fewest]
            else f"{fewest} has no finished run."
        ]
    elif {BETTER, WORSE} <= found:
        verdict, headline = MIXED, f"{arm} is better than {against} in one way and worse in another."
    elif found & {BETTER, WORSE}:
        verdict = BETTER if BETTER in found else WORSE
        headline = f"{arm} is {verdict} than {against}."
    elif SAME in found:
        verdict, headline = SAME, f"{arm} is not distinguishable from {against}."
    else:
        verdict, headline = NONE, f"No verdict on {arm} against {against}."
    return {"arm": arm, "against": against, "verdict": verdict, "headline": headline, "reasons": reasons}


def _reason(row: Mapping[str, Any]) -> str:
    metric = METRICS[row["metric"]]
    if row["withheld"]:
        return f"{metric.label} differs by {metric.show_change(row['difference'])} and wins nothing: {row['withheld']}."
    if row["verdict"] == NONE:
        return f"{metric.label} could not be compared."
    size = metric.show_change(row["difference"])
    if row["ci"]:
        size += " (95% interval {} to {})".format(*(metric.show_change(end, unit="") for end in row["ci"]))
    if row["verdict"] != SAME:
        return f"{metric.label} is {row['verdict']}: {size}."
    text = f"{metric.label} is not distinguishable: {size}"
    if row["p_value"] < ALPHA:
        text += ", which could be chance among this many comparisons"
    if row["detectable"] is None:
        return f"{text}. It did not vary between seeds or prompts."
    smallest = metric.show_change(row["detectable"], sign="")
    return f"{text}. The smallest difference this test would reliably see is {smallest}."
