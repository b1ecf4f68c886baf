"""A check as text."""

from textwrap import indent

from liftrl.eval.check.result import AbTest, Check, Example, Gate
from liftrl.eval.display.terminal import cell, paragraphs, table, wrap
from liftrl.rewards.base.printable import printable, shortened

_LONGEST_PROBLEM, _LONGEST_REPLY = 300, 800


def check_text(check: Check) -> str:
    rates = {
        "Right": check.accuracy,
        "Shows reasoning": check.reasoning_rate,
        "Gives an answer": check.answer_rate,
        "States a confidence": check.confidence_rate,
        "Cut off": check.cut_off_rate,
    }
    terms = [
        [name, _percent(term.varies), _percent(term.score_varies), cell(term.lift, term.lift_ci, "+.0f", scale=100)]
        for name, term in check.terms.items()
    ]
    verdict = "The run can learn." if check.can_learn else "The run cannot learn as it stands."
    return paragraphs(
        f"{check.rollouts} rollouts in {check.groups} groups, from the start model.",
        *map(_example, check.examples),
        table([["First passes", "% of rollouts"], *([name, _percent(rate)] for name, rate in rates.items())]),
        table([["Term", "Pay varies in % of groups", "Score varies in", "Lift, points"], *terms]),
        *(wrap(_lift(name, term.lift_ci)) for name, term in check.terms.items() if term.lift_ci),
        wrap(_gate(check.gate)),
        wrap(
            f"A step takes {check.seconds_per_step:.3g} s on this machine. The run's {check.steps:,} steps and its "
            f"drift evaluations would take about {_duration(check.projected_seconds or 0)}."
        ),
        *([wrap(_ab_test(check.ab))] if check.ab else []),
        *(wrap(f"Warning: {warning}", indent="  ") for warning in check.warnings),
        verdict,
    )


def _example(example: Example) -> str:
    kind = {True: "A right rollout", False: "A wrong rollout", None: "A rollout without a verdict"}[example.correct]
    paid = "" if example.reward is None else f" (reward {example.reward:.2f})"
    lines = (wrap(printable(line), indent="  ") for line in shortened(example.completion, _LONGEST_REPLY).split("\n"))
    problem = printable(" ".join(shortened(example.problem, _LONGEST_PROBLEM).split()))
    return "\n".join([wrap(f"{kind}{paid}, for: {problem}"), *(indent(line or " ", "  | ", bool) for line in lines)])


def _lift(name: str, interval: tuple[float, float]) -> str:
    if interval[0] > 0:
        return f"{name} has lift: within a problem, a higher score goes with more right answers."
    return f"{name} is not shown to have lift by these groups. More of them (--groups) narrow the interval."


def _gate(gate: Gate | None) -> str:
    if gate is None:
        return "The gate is off: no rollout gets a second pass."
    done = (
        f"gave {gate.rate:.0%} of rollouts a second pass, for {gate.extra_tokens:.0%} more tokens. Of those "
        f"{gate.looks}, {gate.mended} were mended and {gate.broken} broken."
    )
    if gate.mode != "auto":
        return f"The gate ({gate.mode}) {done}"
    return (
        f"The gate (auto) starts closed and explores. It {done} It opens a fifth of the entropies only once second "
        "passes there have clearly paid, and steps then take longer."
    )


def _ab_test(test: AbTest) -> str:
    text = (
        f"The arm {test.sampled_arm} was sampled, and every arm's reward scored its rollouts. At that arm's speed, "
        f"{len(test.arms)} arms with {test.seeds} seeds would take about {_duration(test.projected_seconds)}. "
    )
    if test.detectable_accuracy is None:
        return text + "The smallest difference that the test could see cannot be estimated."
    return text + (
        f"The smallest difference in accuracy that the test could see is {100 * test.detectable_accuracy:.1f} points, "
        "and more if runs vary by seed. More seeds, drift.problems or drift.samples lower it."
    )


def _percent(share: float | None) -> str:
    return cell(share, None, ".0f", scale=100)


def _duration(seconds: float) -> str:
    size, unit = next(
        (size, unit)
        for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))
        if seconds >= 2 * size or size == 1
    )
    return f"{seconds / size:,.0f} {unit}" if seconds >= 10 * size else f"{seconds / size:.1f} {unit}"
