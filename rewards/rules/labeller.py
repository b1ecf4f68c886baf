"""The labeller that needs no model."""

from collections.abc import Sequence
from typing import Any

from liftrl.rewards.records import Labels, Span, Trace
from liftrl.rewards.rules.failures import logical_failure, lucky_guess, post_hoc_rationalization
from liftrl.rewards.rules.reading import Reading
from liftrl.rewards.rules.registry import behavior_names, find_behavior
from liftrl.rewards.rules.shifts import shift
from liftrl.rewards.taxonomy import TEXT_FAILURES, VISION_FAILURES, VISUAL_GROUNDING


class RuleLabeller:
    """Labels traces by their wording and by checking their arithmetic. What only a judge can see is None."""

    name = "rules"

    def label(
        self,
        traces: Sequence[Trace],
        correct: Sequence[bool | None] | None = None,
        images: Sequence[Sequence[Any]] | None = None,
    ) -> list[Labels]:
        """Label each trace. `correct` decides `lucky_guess` and nothing else."""
        verdicts = [None] * len(traces) if correct is None else correct
        visual = [False] * len(traces) if images is None else [bool(shown) for shown in images]
        return [self._label(*row) for row in zip(traces, verdicts, visual, strict=True)]

    def _label(self, trace: Trace, correct: bool | None, visual: bool) -> Labels:
        reading = Reading(trace)
        behaviors = {name: find_behavior(name, reading) for name in behavior_names()}
        failures = {
            "logical_failure": logical_failure(reading),
            "post_hoc_rationalization": post_hoc_rationalization(reading),
            "lucky_guess": lucky_guess(reading, correct),
        }
        shifted = reading.by_wording(shift(reading))
        findings = {**behaviors, **failures, "shift": shifted}
        spans = [
            Span(name, *trace.own_range(span))
            for name, found in findings.items()
            if found.present
            for span in found.evidence
        ]
        return Labels(
            labeller=self.name,
            behaviors={name: found.present for name, found in behaviors.items()},
            failures={
                name: failures[name].present if name in failures else None
                for name in (VISION_FAILURES if visual else TEXT_FAILURES)
            },
            spans=tuple(sorted(spans, key=lambda span: span.start)),
            shift=shifted.present,
            grounding=dict.fromkeys(VISUAL_GROUNDING) if visual else {},
        )
