"""The judge as a labeller, and as the reward's source of knowledge alignment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.judge.batch import Server
from liftrl.rewards.judge.client import MALFORMED, Failure
from liftrl.rewards.judge.config import JudgeConfig
from liftrl.rewards.judge.prompt import build_messages
from liftrl.rewards.judge.reply import Findings, locate, read_findings, response_format
from liftrl.rewards.judge.rubric import SHIFT, UNSUPPORTED_ANSWER
from liftrl.rewards.records import Labels, Span, Trace
from liftrl.rewards.taxonomy import BEHAVIORS, TEXT_FAILURES, VISION_FAILURES, VISUAL_GROUNDING

Images = Sequence[Sequence[Any]]

_SAMPLE = Trace("I multiply the two numbers: 6 * 7 = 42. The answer is 42.", prompt="What is 6 * 7?")


class JudgeError(InputError):
    """The judge cannot be used as configured, or has gone away."""


@dataclass(frozen=True, slots=True)
class Question:
    trace: Trace
    names: tuple[str, ...]
    images: Sequence[Any]

    @property
    def identity(self) -> tuple[object, ...]:
        return self.trace.prompt, self.trace.text, self.names, *map(id, self.images)

    def request(self, config: JudgeConfig) -> dict[str, Any]:
        request: dict[str, Any] = {
            "messages": build_messages(self.trace, self.names, config.variant, self.images),
            "response_format": response_format(self.names),
            "max_completion_tokens": config.max_tokens,
        }
        return request if config.temperature is None else {**request, "temperature": float(config.temperature)}

    def read(self, content: object) -> Findings | Failure:
        return read_findings(content, self.names) or MALFORMED


class Judge(Server):
    """Labels traces with an LLM.

    The judge sees the problem, its images and the trace, and never the gold answer or the verdict.
    """

    def __init__(self, config: JudgeConfig) -> None:
        super().__init__(config)
        self.name = f"judge:{config.model}:{config.variant}"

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
        outcomes, stopped = self.ask(questions)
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
        outcomes, _ = self.ask([Question(trace, (name,), seen) for trace, seen in _with_images(traces, images)])
        return [None if isinstance(outcome, Failure) else outcome[name].present for outcome in outcomes]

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
