"""Asking a critic about a batch of traces, and turning its answers into step values and scores."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import Count, fit, require
from liftrl.rewards.judge.batch import Server
from liftrl.rewards.rules.quantities import answer_value, written_numbers
from liftrl.rewards.scorers.critic.answers import Answers
from liftrl.rewards.scorers.critic.pieces import pieces_of
from liftrl.rewards.scorers.critic.questions import Reference, questions_of, reference_of, work_end
from liftrl.rewards.scorers.critic.server import Served, ServerConfig
from liftrl.rewards.scorers.critic.talk import only_talk
from liftrl.rewards.scorers.protocol import Checked, Item, Needs, Policy

logger = logging.getLogger(__name__)

# A lower value is a clear error. Counting mere doubts would make the score a length penalty.
CLEAR_ERROR = 0.05
# Each check is a chance of a false alarm. Beyond this many the limit shrinks in proportion, as in Bonferroni's rule.
_FEW_CHECKS = 4
# The score of a trace with a clear error, or with no steps. A critic is poor at ranking right answers and can be fooled
# by wording, so the most that wording can gain is kept under a tenth of a right answer at the default β.
FLAWED = 0.75
_ENOUGH_TRACES = 32


class Critic:
    """A scorer whose value for a step is a language model's probability that the step is right.

    Args:
        model: A name on the Hugging Face Hub, a folder, or a server's name for it. By default the run's start model.
        reference: What the model is shown: the row's `solution`, its `facts`, a right rollout of the `group`, or
            `none`. `auto` takes the first that there is. Without one, the trace is unchecked.
        max_checks: The most questions about one trace. More steps than this are joined into pieces.
        device: For a model in the process. By default this process's GPU, or the CPU.
        base_url: An OpenAI-compatible server that gives `top_logprobs`. Without it, the model runs in the process.
        api_key_env, concurrency, max_retries, timeout, extra_body, cache_dir, max_outage_steps: For a server. They mean
            what the judge's do.
    """

    def __init__(
        self,
        model: str | None = None,
        reference: Reference = "auto",
        max_checks: int = 16,
        device: str | None = None,
        base_url: str | None = None,
        api_key_env: str | None = None,
        concurrency: int | None = None,
        max_retries: int | None = None,
        timeout: float | None = None,
        extra_body: Mapping[str, Any] | None = None,
        cache_dir: str | None = ServerConfig.cache_dir,
        max_outage_steps: int | None = None,
    ) -> None:
        model, device = fit(model, str | None, "critic.model"), fit(device, str | None, "critic.device")
        self.reference: Reference = fit(reference, Reference, "critic.reference")
        self.max_checks: int = fit(max_checks, Count, "critic.max_checks")
        self.needs = Needs(group=self.reference in ("auto", "group"), policy=model is None)
        options: dict[str, Any] = {
            "api_key_env": api_key_env,
            "concurrency": concurrency,
            "max_retries": max_retries,
            "timeout": timeout,
            "extra_body": extra_body,
            "max_outage_steps": max_outage_steps,
        }
        options = {name: value for name, value in options.items() if value is not None}
        self._model, self._device = model, device
        self._unchecked: int | None = 0
        self._ask: Callable[[Sequence[Sequence[str]], Policy | None], list[Answers]] | None = None
        self.server: Server | None = None
        if base_url is not None:
            require(device is None, "critic.device", device, "left out beside critic.base_url")
            self._ask = Served(ServerConfig(model or "", base_url, cache_dir=cache_dir, **options))
            self.server = self._ask.server
        elif options:
            raise InputError(f"critic.{min(options)} is for a server. Give critic.base_url too, or remove it.")

    def __call__(self, batch: Sequence[Item], policy: Policy | None = None) -> list[Checked]:
        plans = list(map(self.plan, batch))
        self._watch_references([plan for item, plan in zip(batch, plans, strict=True) if item.ranges])
        answers = iter(self.ask([plan[1] for plan in plans if plan], policy))
        return [
            checked(item, plan[0], next(answers)) if plan else Checked([None] * len(item.ranges), None)
            for item, plan in zip(batch, plans, strict=True)
        ]

    def plan(self, item: Item) -> tuple[list[range], list[str]] | None:
        """The trace's pieces, and the question about each. None where it has no reference."""
        if item.row.get("images") or item.row.get("image") is not None:
            raise InputError("The critic reads only text, and a problem has an image. Use the judge in its place.")
        if not item.ranges and not item.gold.unanswerable:
            return [], []
        if (reference := reference_of(item, self.reference)) is None:
            return None
        pieces = pieces_of(item.trace.text, item.ranges, self.max_checks)
        return pieces, questions_of(item, pieces, reference)

    def ask(self, traces: Sequence[Sequence[str]], policy: Policy | None = None) -> list[Answers]:
        """The answers to each trace's questions."""
        if self._ask is None:
            from liftrl.rewards.scorers.critic.local import Local

            self._ask = Local(self._model, self._device)
        return self._ask(traces, policy)

    def check(self) -> None:
        """Raise, with the cause, if its server does not answer now."""
        if isinstance(self._ask, Served):
            self._ask.check()

    def _watch_references(self, plans: Sequence[object]) -> None:
        """Warn once if none of the first traces had a reference."""
        if self._unchecked is not None:
            self._unchecked = None if any(plans) else self._unchecked + len(plans)
        if (self._unchecked or 0) >= _ENOUGH_TRACES:
            logger.warning(
                "The critic has checked none of %d traces: critic.reference is %s, and they have no such reference. "
                "Give a solution or facts column, or problems that the model sometimes gets right.",
                *(self._unchecked, self.reference),
            )
            self._unchecked = None


def checked(item: Item, pieces: Sequence[range], answers: Answers) -> Checked:
    """Give each step its piece's value, except `only_talk` steps. The score is 1 unless there is a clear error."""
    if answers.failed or set(answers.values) == {None}:
        return Checked([None] * len(item.ranges), None, failed=answers.failed)
    talk, answered = only_talk(item), list(zip(pieces, answers.values, strict=True))
    values = [None if index in talk else value for piece, value in answered for index in piece]
    # The reference gives the answer away, so a piece that states it would make the score's lift circular.
    stating = _stating_the_answer(item)
    work = [v for piece, v in answered if v is not None and stating.isdisjoint(piece) and not talk.issuperset(piece)]
    limit = CLEAR_ERROR * _FEW_CHECKS / max(len(work), _FEW_CHECKS)
    flawed = len(talk) == len(values) or any(value < limit for value in work)
    return Checked(item.without_repeats(values), FLAWED if flawed else 1.0)


def _stating_the_answer(item: Item) -> set[int]:
    """The steps that hold the final answer. If the problem holds it too, as with an option, only the last ones."""
    trace = item.trace
    if not trace.answer:
        return set()
    number, words = answer_value(trace), re.escape(trace.answer.strip())
    spelled = re.compile(rf"(?<![\w.]){words}(?!\w|\.\d)", re.IGNORECASE if len(trace.answer) > 1 else 0)

    def holds(text: str) -> bool:
        return bool(spelled.search(text)) or (number is not None and number in written_numbers(text))

    stating = {index for index, step in enumerate(item.steps) if holds(step)}
    if trace.answer_range and trace.answer_range[0] < work_end(item):
        stating.add(len(item.ranges) - 1)
    if holds(trace.prompt):
        work_ends = max(set(range(len(item.ranges))) - stating, default=len(item.ranges) - 2)
        return {index for index in stating if index > work_ends}
    return stating
