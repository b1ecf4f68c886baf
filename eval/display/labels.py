"""Saying whose labels a figure rests on."""

from liftrl.eval.display.numbers import Row
from liftrl.rewards.taxonomy import UNSEEN_BY_RULES

CORRECTED = "^"


def is_corrected(record: Row, key: str) -> bool:
    """Whether better labels went into this figure of a summary, or of one of its behaviours."""
    listed = record.get("gap_corrected") if key == "gap" else key in record.get("corrected", ())
    return bool(listed) and record.get(key) is not None


def labelled_by(summary: Row) -> str:
    better = summary.get("corrected_by")
    return f"labelled by {summary['labeller']}" + (f", corrected by {better} on a sample" if better else "")


def labels_note(summary: Row) -> str:
    """Which of a summary's behaviour figures are corrected, and what the intervals of the others leave out."""
    if not (failed := summary.get("counts", {}).get("failed_labels")):
        return _corrections_note(summary)
    return (
        f"{_corrections_note(summary)} Labelling failed on {failed:,} traces, which may be unlike the rest: intervals "
        "allow for any label on them, and a labeller that failed on over a tenth of its traces gives no figure."
    )


def failures_note(summary: Row) -> str:
    """What the rules' failure figures do not cover. Empty for another labeller."""
    if summary["labeller"] != "rules":
        return ""
    found = {name: (summary.get("failures") or {}).get(name, {}).get("found") for name in UNSEEN_BY_RULES}
    counted = ", ".join(f"{name} ({count:,} found)" for name, count in found.items() if count is not None)
    return "The rules find false arithmetic and miss other mistakes." + (
        f" Only a judge can estimate {counted}." if counted else ""
    )


def _corrections_note(summary: Row) -> str:
    behaviors = summary["behaviors"]
    if not behaviors:
        return "No behaviour is labelled."
    by = "by rule" if summary["labeller"] == "rules" else f"by the labels of {summary['labeller']}"
    if not summary.get("corrected_by"):
        return f"Behaviour figures and the gap are {by}, uncorrected: their intervals leave out errors in the labels."
    judged = max(one["counts"].get("judged", 0) for one in behaviors.values())
    names = [name for name, one in behaviors.items() if one["corrected"]]
    note = (
        f"Prevalence, amplification, pooled and within-prompt lift and the gap are corrected ({CORRECTED}) by "
        f"{summary['corrected_by']}, on up to {judged:,} traces"
        f"{'' if len(names) == len(behaviors) else ', for ' + ', '.join(names)}. Their intervals count the first "
        f"labels' errors too. Other figures are {by}, uncorrected."
    )
    plain = [name for name, one in behaviors.items() if one["reference_lift"] is not None]
    if plain := [name for name in plain if name not in summary["gap_corrected"]]:
        note += f" In the gap, that includes the amplification of {', '.join(plain)}."
    return note


def words(name: str) -> str:
    """A label's name as a reader would write it."""
    return name.replace("self_", "self-").replace("_", " ")
