"""Checks that a reward gives a learning signal. Used in a run's first steps and by `liftrl check`."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from liftrl.rewards.base.alerts import alert
from liftrl.rewards.rules.reasoning import reasoning_words
from liftrl.rewards.scoring.config import RewardConfig
from liftrl.rewards.scoring.learning import SAMPLED_BELOW
from liftrl.rewards.scoring.scored import ScoredBatch, ScoredRollout
from liftrl.rewards.scoring.state import store_state
from liftrl.rewards.scoring.variants import CALIBRATION

logger = logging.getLogger(__name__)

LEAST_GROUPS = 8  # With fewer groups there is too little evidence for a warning.
RARE = 0.1  # A term that varies in no more than this share of the groups is called dead.
_LEAST_BATCHES = 2
_WARNINGS = "liftrl.warnings."  # With the variant, a key of the trainer's state.
_LEAST_ANSWER_RATE = _LEAST_CONFIDENCE_RATE = _LEAST_REASONING_RATE = 0.5
_MOST_CUT_OFF = 0.25
_ON_UNANSWERABLE = "self_awareness"  # It is paid only on unanswerable rows, which are few or none in most data sets.
_TRY_THE_CRITIC = (
    "Set reward.alignment to critic, so that a model checks each step against a solution or a right rollout."
)
_ADVICE = {
    "equations": f"It reads only arithmetic. {_TRY_THE_CRITIC}",
    "references": f"It needs a `facts` column or a prose `solution`, and traces that reason. {_TRY_THE_CRITIC}",
    "critic": "It needs a `solution`, `facts` or a right rollout, and a model of about 3B parameters or more.",
}
_OTHERWISE = "Check that it can tell your model's traces apart, or use another scorer."


class Fault(NamedTuple):
    title: str  # The same for all faults of one kind.
    text: str  # What was seen, and the fix.


@dataclass(frozen=True, slots=True)
class Seen:
    """The summary of a first pass that is gathered across ranks."""

    correct: bool | None
    answered: bool
    reasons: bool
    states_confidence: bool
    cut_off: bool
    unanswerable: bool
    terms: dict[str, float]
    scores: dict[str, float]


def seen_groups(batch: ScoredBatch) -> list[list[Seen]]:
    """The groups of all ranks."""
    return batch.groups.grouped(list(map(_seen, batch.rollouts)))


def varies(values: Iterable[float]) -> bool:
    """Whether the values differ. A term that is constant within a group gives no advantage."""
    return len({round(value, 9) for value in values}) > 1


@dataclass
class Health:
    """Diagnoses a reward from a sample of groups. `judged` means that an LLM judge scores knowledge alignment."""

    config: RewardConfig
    judged: bool = False
    groups: list[list[Seen]] = field(default_factory=list)
    critics: Collection[str] = ()  # The critics' names. A trace that a critic did not check counts as scoring 1.

    def add(self, groups: Iterable[Sequence[Seen]]) -> None:
        self.groups += [list(group) for group in groups if len(group) > 1]

    def rate(self, name: str) -> float:
        """The share of rollouts for which a field of `Seen` is true."""
        values = [bool(getattr(one, name)) for group in self.groups for one in group]
        return sum(values) / len(values)

    def varying(self, kind: str = "terms") -> dict[str, float]:
        """The share of groups in which each of the `terms`, or each of the `scores`, differs between rollouts."""
        names = self.config.scored_names if kind == "scores" else ()
        counts = Counter(dict.fromkeys(names, 0))
        for group in self.groups:
            tables = [getattr(one, kind) for one in group if one.correct is not None]
            for name in dict.fromkeys(name for table in tables for name in table):
                counts[name] += varies(table.get(name, float(name in self.critics)) for table in tables)
        if not self.rate("unanswerable"):
            del counts[_ON_UNANSWERABLE]
        return {name: count / len(self.groups) for name, count in counts.items()}

    @property
    def paid_scores(self) -> dict[str, float]:
        """`varying`, for the scores that are paid."""
        return self.varying("scores") if self.config.beta else {}

    @property
    def pays_reasoning(self) -> bool:
        return bool(self.paid_scores.keys() - {_ON_UNANSWERABLE})

    @property
    def pays_confidence(self) -> bool:
        return any(name in one.terms for group in self.groups for one in group for name in self._confidence_terms)

    def faults(self) -> list[Fault]:
        """Each thing that keeps the reward from teaching, with its fix."""
        return [*self._of_format(), *self._of_outcome(), *self._of_confidence(), *self._of_scores()]

    def advice(self, name: str) -> str:
        """What to do about a score that teaches nothing."""
        source = self.config.alignment if name == "knowledge_alignment" and not self.judged else name
        return _ADVICE.get(source, _OTHERWISE)

    @property
    def _confidence_terms(self) -> tuple[str, ...]:
        return ("brier", CALIBRATION) if self.config.calibration_weight else ("brier",)

    def _of_format(self) -> Iterator[Fault]:
        if (cut_off := self.rate("cut_off")) > _MOST_CUT_OFF:
            yield Fault(
                "Rollouts are cut off",
                f"{cut_off:.0%} of rollouts are cut off by the token limit. Raise max_completion_length, or ask for "
                "shorter reasoning.",
            )
        if self.config.needs_gold and (answered := self.rate("answered")) < _LEAST_ANSWER_RATE:
            yield Fault(
                "Few rollouts give an answer",
                f"Only {answered:.0%} of rollouts give an answer that can be read, and the others count as wrong. Ask "
                "for the format in the prompt, set tags if the model uses marks of its own, or warm the model up.",
            )
        if self.pays_reasoning and (reasons := self.rate("reasons")) < _LEAST_REASONING_RATE:
            yield Fault(
                "Rollouts show no reasoning",
                f"Only {reasons:.0%} of rollouts reason before they answer, and the others have no step to pay for. "
                "Ask for the working in the prompt, and see that a warm-up demonstrates it. For a task that needs "
                "none, set reward.beta to 0.",
            )

    def _of_outcome(self) -> Iterator[Fault]:
        verdicts = [{one.correct for one in group} for group in self.groups]
        mixed, right = verdicts.count({True, False}), verdicts.count({True})
        if max(mixed / len(verdicts), self.varying().get("outcome", 0.0)) > RARE:
            return
        if verdicts.count({None}) > len(verdicts) / 2:
            cause = "Most gold answers cannot be read. Name the column that holds them with answer_column."
            cause = cause if self.config.needs_gold else "The correctness function returns None for most rollouts."
        elif right > len(verdicts) / 2:
            cause = "The model is right nearly every time. Use harder problems."
        elif right:
            cause = "A problem's rollouts are all right or all wrong. Raise temperature or num_generations."
        else:
            cause = "The model is hardly ever right. Use easier problems, a stronger model or a warm-up."
        yield Fault(
            "The outcome does not vary",
            f"The reward's outcome term teaches little: {mixed} of {len(verdicts)} groups have both a right and a "
            f"wrong answer. {cause}",
        )

    def _of_confidence(self) -> Iterator[Fault]:
        stated = self.rate("states_confidence")
        # A rollout that gives no answer has been counted already.
        if self.pays_confidence and (stated <= RARE or stated < _LEAST_CONFIDENCE_RATE * self.rate("answered")):
            found = f"only {stated:.0%} of rollouts have" if stated else "no rollout has"
            yield Fault(
                "Rollouts state no confidence",
                f"The reward's calibration term teaches {'little' if stated else 'nothing'} so far: in "
                f"{len(self.groups)} groups, {found} stated a confidence. Ask for one in the prompt, as "
                "liftrl.train.SYSTEM_PROMPT does, or warm the model up.",
            )

    def _of_scores(self) -> Iterator[Fault]:
        for name, share in self.paid_scores.items():
            varying, groups = round(share * len(self.groups)), len(self.groups)
            if name == _ON_UNANSWERABLE and (groups := sum(g[0].unanswerable for g in self.groups)) < LEAST_GROUPS:
                continue
            if varying <= RARE * groups:
                yield Fault(
                    _dead(name),
                    f"The reward's {name} term teaches {'little' if share else 'nothing'} so far: its score varies "
                    f"within {varying} of {groups} groups. {self.advice(name)}",
                )


class FirstSteps:
    """Watches a run's first batches, and warns once. The checkpoints keep the warnings, for the report."""

    def __init__(self, config: RewardConfig, judged: bool, critics: Collection[str] = ()) -> None:
        self._health = Health(config, judged, critics=critics)
        self._batches = self._step = 0
        self.watching = True

    def see(self, batch: ScoredBatch, trainer_state: Any, speaks: bool = True) -> None:
        """Record a batch. Every rank must call this: it is a collective."""
        step = getattr(trainer_state, "global_step", 0)
        if step < self._step:  # The reward object is being reused for a new run.
            self._health.groups, self._batches, self.watching = [], 0, True
        self._step = step
        if not self.watching:
            return
        self._batches += 1
        self._health.add(seen_groups(batch))
        if self._batches >= _LEAST_BATCHES and len(self._health.groups) >= LEAST_GROUPS:
            # A low-weight critic scores only some groups, which is too few to say that its score does not vary.
            unread = [_dead(name) for name in self._health.critics if batch.weights[name] < SAMPLED_BELOW]
            faults = [fault for fault in self._health.faults() if fault.title not in unread]
            for fault in faults if speaks else ():
                alert(logger, *fault)
            said = {"step": step, "warnings": [fault.text for fault in faults]}
            store_state(trainer_state, f"{_WARNINGS}{self._health.config.variant}", said)
            self._health.groups, self.watching = [], False


def stored_warnings(trainer_state: Mapping[str, Any]) -> list[str]:
    """What each reward's `FirstSteps` said when training last started, from a checkpoint's trainer_state.json."""
    return [
        f"At step {said['step']}, the reward warned: {text}"
        for key, said in (trainer_state.get("stateful_callbacks") or {}).items()
        if key.startswith(_WARNINGS)
        for text in said["warnings"]
    ]


def _dead(name: str) -> str:
    return f"{name} does not vary"


def _seen(scored: ScoredRollout) -> Seen:
    first = scored.rollout.first
    trace = first.trace
    return Seen(
        scored.correct,
        scored.first.verdict.answered,
        reasoning_words(trace) > 0,
        trace.confidence is not None,
        first.cut_off,
        scored.gold.unanswerable,
        scored.terms,
        scored.scores,
    )
