"""Plots of summaries: the rows of `drift.jsonl`, or an audit."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from liftrl.eval.display.labels import words
from liftrl.eval.display.numbers import Row
from liftrl.eval.report.charts.drawing import (
    MUTED,
    Chart,
    as_percent,
    color,
    curve,
    floats,
    label,
    label_color,
    say_empty,
    top_legend,
)

_DRIFT_PANELS = {  # Each metric's title, and the level that means "no skill" or "no change".
    "gap": ("Gap", 0.0),
    "accuracy": ("Accuracy", None),
    "reasoning_rate": ("Shows its reasoning", None),
    "entropy": ("Token entropy (nats)", None),
    "confidence_rate": ("States a confidence", None),
    "brier_skill": ("Brier skill", 0.0),
    "confidence_auroc": ("Confidence AUROC", 0.5),
    "within_prompt_auroc": ("Within-prompt AUROC", 0.5),
    "ece": ("ECE (lower is better)", None),
}


def lift_key(row: Row) -> str:
    """Within-prompt lift where there is any: pooled lift is confounded by difficulty."""
    within = any(one.get("within_prompt_lift") is not None for one in row["behaviors"].values())
    return "within_prompt_lift" if within and row.get("gap_reference") != "pooled" else "lift"


def amplification_chart(paths: Mapping[str, Sequence[Row]]) -> Chart:
    """A panel for each named sequence of evaluations. A lone sequence gets its prevalence over time beside it."""
    first = next(iter(paths.values()))
    names, key = _labelled([row for rows in paths.values() for row in rows]), lift_key(first[0])
    over_time = len(paths) == 1 and len(first) > 1
    columns = min(3, len(paths) + over_time)
    lines = math.ceil(len(paths) / columns)

    def draw(figure: Figure) -> None:
        panels = figure.subplots(lines, columns, squeeze=False, sharex=not over_time, sharey=not over_time).ravel()
        placed: set[str] = set()
        for index, (axes, (title, rows)) in enumerate(zip(panels, paths.items(), strict=False)):
            placed |= _draw_paths(axes, rows, names, key)
            axes.set_title(label(title))
            if index % columns == 0:
                axes.set_ylabel("Amplification (points)")
            if index + columns >= len(paths):
                axes.set_xlabel(("Pooled" if key == "lift" else "Within-prompt") + " lift (points)")
                axes.tick_params(labelbottom=True)
        if over_time:
            for name in names:
                shares = [row["behaviors"].get(name, {}).get("prevalence") for row in first]
                curve(panels[1], [row["step"] for row in first], shares, shade=label_color(name))
            panels[1].set(title="Share of traces with the behaviour", xlabel="Training step")
            as_percent(panels[1].yaxis)
        for axes in panels[len(paths) + over_time :]:
            axes.remove()
        handles = [Line2D([], [], color=label_color(name), marker="o", markersize=8, linewidth=0) for name in names]
        texts = [
            f"{number}  {label(words(name))}{'' if name in placed else ' (lift n/a)'}"
            for number, name in enumerate(names, 1)
        ]
        figure.legend(handles, texts, loc="outside lower center", ncols=3, handletextpad=0.2)

    height = (3.9 if columns < 3 else 2.8 * lines + 0.3) + 0.22 * math.ceil(len(names) / 3)
    return Chart("amplification", "Each behaviour's amplification against its lift", height, draw)


def lift_chart(row: Row) -> Chart:
    kinds = {"lift": "pooled", "within_prompt_lift": "within prompt", "length_controlled_lift": "at equal length"}
    behaviors = {name: one for name, one in row["behaviors"].items() if any(one.get(k) is not None for k in kinds)}
    shown = [key for key in kinds if any(one.get(key) is not None for one in behaviors.values())]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        if not behaviors:
            say_empty(axes, "no behaviour's lift can be estimated")
            return
        for index, key in enumerate(shown):
            for place, one in enumerate(behaviors.values()):
                y = place + 0.24 * (index - (len(shown) - 1) / 2)
                face = "white" if key in one.get("too_few", ()) else color(index)
                axes.plot(100 * floats(one.get(f"{key}_ci") or [None] * 2), [y, y], color=color(index), alpha=0.5)
                axes.plot(100 * floats([one.get(key)]), y, "o", color=color(index), markerfacecolor=face, markersize=5)
        axes.axvline(0, color=MUTED, linewidth=0.8, zorder=1)
        axes.set_yticks(range(len(behaviors)), [label(words(name)) for name in behaviors], fontsize=9.5)
        axes.set(ylim=(len(behaviors) - 0.5, -0.5), xlabel="Lift (points of accuracy); hollow: too few cases to trust")
        axes.set_title("Lift, with 95% intervals")
        axes.grid(False, axis="y")
        handles = [Line2D([], [], color=color(index), marker="o", markersize=5) for index in range(len(shown))]
        figure.legend(handles, [kinds[key] for key in shown], loc="outside lower center", ncols=3)

    return Chart("lift", "Each behaviour's lift, with 95% intervals", 1.4 + 0.42 * len(behaviors), draw)


def drift_chart(series: Mapping[str, Sequence[Row]]) -> Chart:
    """A line for each named sequence of evaluations."""

    def draw(figure: Figure) -> None:
        panels = figure.subplots(3, 3)
        for axes, (key, (title, level)) in zip(panels.ravel(), _DRIFT_PANELS.items(), strict=True):
            axes.set_title(title)
            if all(row.get(key) is None for rows in series.values() for row in rows):
                say_empty(axes)
                continue
            for index, rows in enumerate(series.values()):
                values, bands = ([row.get(name) for row in rows] for name in (key, f"{key}_ci"))
                curve(axes, [row["step"] for row in rows], values, bands, color(index))
            if level is not None:
                axes.axhline(level, color=MUTED, linewidth=0.8, zorder=1)
            if key in ("ece", "entropy"):
                axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
            if key in ("accuracy", "reasoning_rate", "confidence_rate"):
                as_percent(axes.yaxis)
        figure.supxlabel("Training step (bands: 95% intervals over prompts)", color=MUTED, fontsize=9)
        if len(series) > 1:
            top_legend(figure, {name: color(index) for index, name in enumerate(series)})

    return Chart("drift", "The gap, accuracy, reasoning, calibration and entropy over training", 6.6, draw)


def reliability_chart(diagrams: Mapping[str, Sequence[Row] | None]) -> Chart:
    """A line for each named list of reliability bins. One with no bins still takes its colour, as in other plots."""
    shown = [(color(index), name, bins) for index, (name, bins) in enumerate(diagrams.items()) if bins]

    def draw(figure: Figure) -> None:
        left, right = figure.subplots(1, 2)
        left.plot([0, 1], [0, 1], color=MUTED, linewidth=0.9, linestyle="--")
        width = 0.09 / len(shown)
        for index, (shade, _, bins) in enumerate(shown):
            stated, counts = floats([one["confidence"] for one in bins]), floats([one["count"] for one in bins])
            accuracies, shares = [one["accuracy"] for one in bins], counts / max(1, counts.sum())
            left.plot(stated, accuracies, color=shade, linewidth=1.2)
            left.scatter(stated, accuracies, 8 + 220 * shares, color=shade, zorder=3)
            low, high = floats([one.get("accuracy_ci") or (None, None) for one in bins]).reshape(-1, 2).T
            left.vlines(stated, low, high, color=shade, alpha=0.35)
            starts = floats([one["low"] for one in bins]) + 0.005 + index * width
            right.bar(starts, shares, width, align="edge", color=shade)
        left.set(title="Accuracy at each confidence", ylim=(-0.04, 1.04))
        right.set(title="Share of traces at each confidence")
        for axes in (left, right):
            axes.set(xlim=(-0.03, 1.03), xlabel="Stated confidence")
            as_percent(axes.xaxis)
            as_percent(axes.yaxis)
        if len(diagrams) > 1:
            top_legend(figure, {name: shade for shade, name, _ in shown})

    return Chart("reliability", "Reliability diagram: accuracy against stated confidence", 3.9, draw)


def risk_coverage_chart(curves: Mapping[str, Sequence[Row] | None]) -> Chart:
    """A line for each named list of points. Up to three lines have their thresholds and intervals too."""
    shown = [(color(index), name, points) for index, (name, points) in enumerate(curves.items()) if points]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for shade, _, points in shown:
            coverage, risk = (floats([point[key] for point in points]) for key in ("coverage", "risk"))
            # Between two thresholds, the traces that tie are answered at random.
            between = np.union1d(np.linspace(0.002, 1, 300), coverage)
            axes.plot(between, np.interp(between, [0, *coverage], [0, *(risk * coverage)]) / between, color=shade)
            axes.plot(coverage, risk, "o", color=shade, markersize=4.5 if len(points) < 30 else 1.5)
        for shade, _, points in shown if len(shown) <= 3 else ():
            _mark_thresholds(axes, points, shade)
        axes.set(title="Risk against coverage", xlim=(-0.01, 1.05), ylabel="Wrong, of those answered")
        axes.set_xlabel("Share answered, most confident first. Each dot is a threshold of confidence.")
        axes.set_ylim(-0.08 * axes.get_ylim()[1], None)
        as_percent(axes.xaxis)
        as_percent(axes.yaxis)
        if len(curves) > 1:
            top_legend(figure, {name: shade for shade, name, _ in shown})

    return Chart("risk_coverage", "The error rate at each share of problems answered", 3.7, draw)


def _mark_thresholds(axes: Axes, points: Sequence[Row], shade: str) -> None:
    """Those that lie far enough apart to be read."""
    marked = -1.0
    for point in points:
        if point["coverage"] - marked >= 0.06:
            marked = point["coverage"]
            text = "all" if point["threshold"] is None else f"≥{point['threshold']:.2g}"
            axes.annotate(text, (marked, point["risk"]), (3, -12), textcoords="offset points", color=shade, fontsize=8)
            axes.vlines(marked, *(1 - floats(point.get("accuracy_ci") or [None] * 2)), color=shade, alpha=0.35)


def _labelled(rows: Sequence[Row]) -> list[str]:
    """The behaviours that some trace shows, now or at the baseline."""
    shown = (
        name
        for row in rows
        for name, one in row["behaviors"].items()
        if one.get("prevalence") or one.get("baseline_prevalence")
    )
    return list(dict.fromkeys(shown))


def _draw_paths(axes: Axes, rows: Sequence[Row], names: Sequence[str], key: str) -> set[str]:
    """Returns the behaviours that could be placed."""
    drawn = set()
    for number, name in enumerate(names, 1):
        measures = [row["behaviors"].get(name, {}) for row in rows]
        points = [(one.get(key), one.get("amplification")) for one in measures]
        if not (known := [point for point in points if None not in point]):
            continue
        drawn.add(name)
        shade = label_color(name)
        x, y = 100 * floats(known).T
        axes.plot(x, y, color=shade, alpha=0.5, linewidth=1.1, marker="o", markersize=2.5)
        if len(rows) == 1:
            for interval, bar, at in ((f"{key}_ci", axes.hlines, y), ("amplification_ci", axes.vlines, x)):
                bar(at, *100 * floats(measures[0].get(interval) or [None] * 2), color=shade, alpha=0.35)
        # A behaviour that training made universal, or extinct, has no lift now. It keeps the last that it had.
        end = x[-1], y[-1] if points[-1][1] is None else 100 * points[-1][1]
        axes.plot([x[-1], end[0]], [y[-1], end[1]], color=shade, linewidth=1.1, linestyle=":")
        axes.plot(*end, "o", color=shade, markersize=13, markeredgecolor="white", zorder=3 + number)
        axes.annotate(
            str(number), end, ha="center", va="center", color="white", size=8, weight="bold", zorder=3 + number
        )
    if not drawn:
        say_empty(axes, "no behaviour's lift can be estimated")
        return drawn
    axes.update_datalim([(-5, -5), (5, 5)])  # Or a point of noise would fill the plot.
    axes.margins(0.08)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.axhline(0, color=MUTED, linewidth=0.8, zorder=1)
    axes.axvline(0, color=MUTED, linewidth=0.8, zorder=1)
    return drawn
