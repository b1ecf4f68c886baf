"""The judge as a labeller, and as the reward's source of knowledge alignment."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.secrets import hide
from liftrl.rewards.judge.batch import Batch, Question
from liftrl.rewards.judge.cache import ReplyCache
from liftrl.rewards.judge.client import Failure
from liftrl.rewards.judge.config import JudgeConfig
from liftrl.rewards.judge.reply import Findings, locate
from liftrl.rewards.judge.rubric import SHIFT, UNSUPPORTED_ANSWER
from liftrl.rewards.judge.usage import Usage
from liftrl.rewards.records import Labels, Span, Trace
from liftrl.rewards.taxonomy import BEHAVIORS, TEXT_FAILURES, VISION_FAILURES, VISUAL_GROUNDING

Images = Sequence[Sequence[Any]]

_SAMPLE = Trace("I multiply the two numbers: 6 * 7 = 42. The answer is 42.", prompt="What is 6 * 7?")


class JudgeError(InputError):
    """The judge cannot be used as configured, or has gone away."""


class Judge:
    """Labels traces with an LLM. It holds no connection between calls, so it pickles.

    The judge sees the problem, its images and the trace, and never the gold answer or the verdict.
    """

    def __init__(self, config: JudgeConfig) -> None:
        self.config = config
        self.name = f"judge:{config.model}:{config.variant}"
        self.usage = Usage()
        self.last_error: str | None = None  # The cause and the fix of the latest failure.
        self._cache = ReplyCache(config.cache_dir, config.base_url) if config.cache_dir else None
        self._refused: set[str] = set()  # Sampling fields that the server does not take.

    def check(self) -> None:
        """Raise `JudgeError`, with the cause, unless the server labels a short trace now. The cache is not used."""
        Judge(replace(self.config, cache_dir=None)).label([_SAMPLE])

    def label(
        self, traces: Sequence[Trace], correct: Sequence[bool | None] | None = None, images: Images | None = None
    ) -> list[Labels]:
        """One request a trace. A trace whose request fails gets null labels, and is counted in `usage`.

        Raises `JudgeError` for a bad key or model name, for an outage, and when no request has ever succeeded.
        """
        questions = [Question(trace, _asked(bool(seen)), seen) for trace, seen in _with_images(traces, images)]
        outcomes, stopped = self._ask(questions)
        worked = self.usage.answered + self.usage.cached > 0
        if stopped or (outcomes and not worked):
            resume = " Its replies so far are cached: the same command resumes." if worked and self._cache else ""
            raise JudgeError(f"{self.last_error}{resume}")
        verdicts = [None] * len(traces) if correct is None else correct
        return [
            self._labels(question, {} if isinstance(outcome, Failure) else outcome, verdict)
            for question, outcome, verdict in zip(questions, outcomes, verdicts, strict=True)
        ]

    def knowledge_alignment(self, traces: Sequence[Trace], images: Images | None = None) -> list[bool | None]:
        """The one label that training pays for, by a short request. None is a failure: no outage raises here."""
        name = "knowledge_alignment"
        outcomes, _ = self._ask([Question(trace, (name,), seen) for trace, seen in _with_images(traces, images)])
        return [None if isinstance(outcome, Failure) else outcome[name].present for outcome in outcomes]

    def _ask(self, questions: Sequence[Question]) -> tuple[list[Findings | Failure], bool]:
        """Each question's outcome, and whether the batch was abandoned."""
        if not questions:
            return [], False
        batch = Batch(self.config, self._cache, self.usage, self._refused)
        outcomes = batch.ask(questions)
        if failure := batch.stopped_by or next((item for item in outcomes if isinstance(item, Failure)), None):
            self.last_error = hide(f"The judge {self.config.model} at {self.config.base_url} failed: {failure.message}")
        return outcomes, batch.stopped_by is not None

    def _labels(self, question: Question, findings: Findings, correct: bool | None) -> Labels:
        findings = {"lucky_guess" if name == UNSUPPORTED_ANSWER else name: found for name, found in findings.items()}
        present: dict[str, bool | None] = {name: found.present for name, found in findings.items()}
        if present.get("lucky_guess"):
            present["lucky_guess"] = None if correct is None else bool(correct)
        spans = [
            Span(name, *place)
            for name, found in findings.items()
            if present[name] and (place := locate(found.evidence, question.trace.text))
        ]
        return Labels(
            labeller=self.name,
            behaviors={name: present.get(name) for name in BEHAVIORS},
            failures={name: present.get(name) for name in (VISION_FAILURES if question.images else TEXT_FAILURES)},
            spans=tuple(sorted(spans, key=lambda span: (span.start, span.end))),
            shift=present.get(SHIFT),
            grounding={name: present.get(name) for name in VISUAL_GROUNDING} if question.images else {},
        )


def _asked(vision: bool) -> tuple[str, ...]:
    rest = (*VISION_FAILURES, *VISUAL_GROUNDING) if vision else TEXT_FAILURES
    return (*BEHAVIORS, SHIFT, *(UNSUPPORTED_ANSWER if name == "lucky_guess" else name for name in rest))


def _with_images(traces: Sequence[Trace], images: Images | None) -> list[tuple[Trace, Sequence[Any]]]:
    if images is None:
        return [(trace, ()) for trace in traces]
    return [(trace, seen or ()) for trace, seen in zip(traces, images, strict=True)]
