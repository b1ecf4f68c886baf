"""An audit as plain text that fits 80 columns."""

from collections.abc import Callable, Sequence

from liftrl.eval.audit.result import AuditResult
from liftrl.eval.display.gap import gap_text
from liftrl.eval.display.labels import CORRECTED, failures_note, labels_note
from liftrl.eval.display.terminal import UNKNOWN, cell, paragraphs, table, wrap
from liftrl.eval.stats.intervals import ENOUGH_PROMPTS, Estimate
from liftrl.eval.summary import BehaviorSummary, Summary

WIDTH = 80
REFERENCES = {
    "within_prompt": "the baseline's within-prompt lifts",
    "pooled": "the baseline's pooled lifts",
    "paper": "the paper's lifts",
}
LEGEND = (
    "Brackets are 95% intervals, clustered by prompt. Lift is correlation, not cause.\n"
    f"*  too few cases to trust: under {ENOUGH_PROMPTS} prompts\n"
    f"{UNKNOWN}  too few cases, or no data, to estimate"
)


def render(result: AuditResult) -> str:
    blocks = _summary(result.summary)
    if result.by is not None:
        for group in result.groups:
            heading = _wrap(f"== {result.by} = {group.name} ==")
            blocks += [heading, *_summary(group.summary)]
        blocks += [_wrap(f"== All groups by {result.by} =="), _groups(result)]
    row = result.summary.to_json()
    failures = failures_note(row) if result.summary.counts["with_failure"] else ""
    notes = filter(None, [gap_text(row), failures, labels_note(row), *result.notes])
    return paragraphs(*blocks, *map(_wrap, notes), LEGEND)


def _wrap(text: str) -> str:
    return wrap(text, WIDTH)


def _grid(rows: Sequence[Sequence[str]]) -> str:
    return table(rows, "<", WIDTH)


def _cell(estimate: Estimate, number: str, limit: str | None, scale: int = 1) -> str:
    text = cell(estimate.value, estimate.ci if limit else None, number, limit or "", scale)
    return text + "*" * (estimate.too_few and estimate.value is not None)


def _score(estimate: Estimate) -> str:
    return _cell(estimate, "z.3f", "z.3f")


def _percent(estimate: Estimate) -> str:
    return _cell(estimate, ".0f", ".0f", 100)


def _points(estimate: Estimate) -> str:
    return _cell(estimate, "+z.0f", "z.0f", 100)


def _marked(key: str, text: Callable[[Estimate], str]) -> Callable[[BehaviorSummary], str]:
    """A behaviour's figure, with a mark if it is corrected. A share then shows its interval, which has grown."""

    def marked(one: BehaviorSummary) -> str:
        found = getattr(one, key)
        if key not in one.uncorrected or found.value is None:
            return text(found)
        return (_cell(found, ".0%", ".0%") if text is _share else text(found)) + CORRECTED

    return marked


def _share(estimate: Estimate) -> str:
    return _cell(estimate, ".0%", None)


def _by_behavior(summary: Summary, title: str, columns: dict[str, Callable[[BehaviorSummary], str]]) -> str:
    rows = [[name, *(text(one) for text in columns.values())] for name, one in summary.behaviors.items()]
    return f"{title}\n{_grid([['behaviour', *columns], *rows])}"


def _headline(summary: Summary) -> str:
    counts = summary.counts
    recovered = f"{counts['recovered']} of {counts['with_failure']} traces with a failure"
    rows = [
        ["accuracy", _score(summary.accuracy), f"{counts['correct']} of {counts['correct'] + counts['wrong']}"],
        ["recovery rate", _score(summary.recovery_rate), recovered],
    ]
    if counts["unanswerable"]:
        rows += [
            ["missed unanswerable", _score(summary.missed_unanswerable_rate), f"{counts['unanswerable']} such traces"],
            ["false abstention", _score(summary.false_abstention_rate), ""],
        ]
    if counts["with_confidence"]:
        stated = f"mean confidence {summary.mean_confidence:.3f}"
        rows += [
            ["states a confidence", _score(summary.confidence_rate), stated],
            ["Brier", _score(summary.brier), "lower is better"],
            ["Brier skill", _score(summary.brier_skill), "0 is the best constant"],
            ["ECE", _score(summary.ece), "lower is better"],
            ["confidence AUROC", _score(summary.confidence_auroc), "0.5 is chance"],
            ["within-prompt AUROC", _score(summary.within_prompt_auroc), "among one prompt's samples"],
            ["risk-coverage area", _score(summary.aurc), "lower is better"],
        ]
        if counts["without_confidence"]:
            rows.append(["Brier, all traces", _score(summary.brier_all), "no confidence counts as 1"])
    else:
        reason = "no trace states a confidence" if counts["without_confidence"] else "no confidence is recorded"
        rows.append(["calibration", UNKNOWN, reason])
    if summary.gap_reference is not None:
        mark = CORRECTED if summary.gap_corrected and summary.gap.value is not None else ""
        rows.append(
            [
                "gap",
                _cell(summary.gap, "+z.3f", "z.3f") + mark,
                "no behaviour has a clear lift" if summary.clear_lifts == [] else "above 0: low lift grew most",
            ]
        )
    title = f"{summary.traces:,} traces of {summary.prompts:,} prompts, labelled by {summary.labeller}"
    return f"{_wrap(title)}\n{_grid(rows)}"


def _risk_coverage(summary: Summary) -> str:
    """The first threshold that reaches each tenth of coverage."""
    by_tenth = {int(10 * point.coverage): point for point in reversed(summary.risk_coverage)}
    rows = [
        [
            "none needed" if point.threshold is None else f"{point.threshold:g}",
            f"{point.coverage:.0%}",
            cell(point.accuracy, point.accuracy_ci, ".3f"),
        ]
        for point in reversed(by_tenth.values())
    ]
    return f"Answering only when confident\n{_grid([['least confidence', 'answered', 'accuracy'], *rows])}"


def _scorers(summary: Summary) -> str:
    rows = [
        [
            f"{name} (circular)" if one.circular else name,
            _cell(one.scored_rate, ".0%", None),
            _score(one.mean_score),
            _score(one.within_prompt_auroc),
            _points(one.lift),
            _points(one.within_prompt_lift),
        ]
        for name, one in summary.scorers.items()
    ]
    columns = ["scorer", "scored", "mean score", "within-prompt AUROC", "pooled lift", "within-prompt lift"]
    return f"Scorers; lift is in points of accuracy for a score of 1 against 0\n{_grid([columns, *rows])}"


def _labelled_steps(summary: Summary) -> str:
    rows = [
        [
            name,
            f"{steps.checked:,} of {steps.labelled:,}",
            cell(steps.first_error_found, None, ".0%"),
            cell(steps.auroc, steps.auroc_ci, ".2f"),
            cell(steps.length_auroc, None, ".2f"),
            cell(steps.lead, steps.lead_ci, "+.2f"),
        ]
        for name, one in summary.scorers.items()
        if (steps := one.steps)
    ]
    columns = ["scorer", "steps checked", "first errors found", "step AUROC", "by length", "lead"]
    return f"Scorers against the labelled steps\n{_grid([columns, *rows])}"


def _summary(summary: Summary) -> list[str]:
    blocks = [_headline(summary)]
    if len(summary.risk_coverage) > 1:
        blocks.append(_risk_coverage(summary))
    if summary.scorers:
        blocks.append(_scorers(summary))
    if any(one.steps for one in summary.scorers.values()):
        blocks.append(_labelled_steps(summary))
    if not summary.behaviors:
        return blocks
    lifts: dict[str, Callable[[BehaviorSummary], str]] = {
        "share": _marked("prevalence", _share),
        "pooled": _marked("lift", _points),
        "within prompt": _marked("within_prompt_lift", _points),
        "same length": lambda one: _points(one.length_controlled_lift),
    }
    blocks.append(_by_behavior(summary, "Lift, in points of accuracy", lifts))
    if summary.gap_reference is not None:
        changes: dict[str, Callable[[BehaviorSummary], str]] = {
            "baseline": _marked("baseline_prevalence", _share),
            "points": _marked("amplification", _points),
            "ratio": _marked("amplification_ratio", lambda ratio: _cell(ratio, ".2f", ".1f")),
            "lift": lambda one: UNKNOWN if one.reference_lift is None else f"{100 * one.reference_lift:+z.0f}",
        }
        used = "the lifts of both sides" if summary.lift_reference == "evidence" else REFERENCES[summary.gap_reference]
        title = f"Amplification; the gap uses {used}"
        blocks.append(_by_behavior(summary, title, changes))
    if summary.counts["with_failure"]:
        recoveries: dict[str, Callable[[BehaviorSummary], str]] = {
            "with it": lambda one: _percent(one.recovery_rate),
            "without it": lambda one: _percent(one.recovery_rate_without),
        }
        blocks.append(_by_behavior(summary, "Recovery from a failure, in percent", recoveries))
        failures = [[name, _percent(share)] for name, share in summary.failures.items() if share.value is not None]
        blocks.append(_grid([["failure", "percent of traces"], *failures]))
    return blocks


def _groups(result: AuditResult) -> str:
    titles = {"accuracy": "accuracy", "brier_skill": "Brier skill", "confidence_auroc": "AUROC"}
    titles |= {"within_prompt_auroc": "within-prompt AUROC", "gap": "gap"}
    shown = [key for key in titles if any(getattr(group.summary, key).value is not None for group in result.groups)]
    rows = [
        [group.name, f"{group.summary.traces:,}", *(_score(getattr(group.summary, key)) for key in shown)]
        for group in result.groups
    ]
    return _grid([[result.by or "", "traces", *(titles[key] for key in shown)], *rows])
