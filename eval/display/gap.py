"""The gap in words."""

from liftrl.eval.display.numbers import CHANGE, POINTS, Row, show, show_interval

_MOST_NAMED = 4


def what_grew(row: Row) -> str:
    """The behaviours that clearly grew, most first. Empty if none did."""
    grown = {
        name: one["amplification"]
        for name, one in row["behaviors"].items()
        if (one.get("amplification_ci") or [0])[0] > 0
    }
    most = sorted(grown, key=lambda name: -grown[name])[:_MOST_NAMED]
    return ", ".join(f"{name.replace('_', ' ')} ({show(grown[name], POINTS)} points)" for name in most)


def gap_text(row: Row) -> str:
    """What a summary's gap says, and what grew. Empty without a baseline, and at the baseline itself."""
    value, interval = row.get("gap"), row.get("gap_ci")
    grew = f" What grew: {grown}." if (grown := what_grew(row)) else ""
    if value is None or not interval or not any(interval):
        return grew.strip()
    size = f"{show(value, CHANGE)} (95% interval {show_interval(interval, CHANGE)})"
    if row.get("clear_lifts") == []:  # Older files lack the key.
        return (
            f"No behaviour has a clear lift in these traces, so the gap of {size} does not say whether what grew is "
            f"useful.{grew or ' Nothing clearly grew.'}"
        )
    if interval[0] > 0:
        meaning = "low-lift behaviours grew more than high-lift ones"
    elif interval[1] < 0:
        meaning = "high-lift behaviours grew more than low-lift ones"
    else:
        meaning = "not clearly different from 0"
    return f"The gap is {size}: {meaning}.{grew}"
