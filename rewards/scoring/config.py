"""The settings of `LiftReward`: the `reward:` section of a config."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import NotNegative, UpToOne, check_types, fit, nearest, require
from liftrl.rewards.grading import ANSWER, ENVIRONMENT
from liftrl.rewards.parsing.tags import read_tags
from liftrl.rewards.scoring.variants import CALIBRATION, VARIANTS, WITHOUT_SCORES
from liftrl.rewards.taxonomy import PAPER_LIFT

ConfidenceRule = Literal["regression", "sampled", "dcpo"]

_NEVER_PAID = {
    "uncertainty_acknowledgment": "words alone raise it. To test paying for it, use the variant `surface`",
    "confidence_calibration": "it has a term of its own. Set reward.calibration_weight",
}
_OTHER_TERMS = ("outcome", CALIBRATION, "partial_credit", "hedge_penalty", "total")


@dataclass(frozen=True)
class RewardConfig:
    variant: str = "lift"
    correctness: Any = None  # A reward function, its name, "environment" or "answer".
    right_at: UpToOne = 1.0
    weights: str | dict[str, float] = "online"
    paid: tuple[str, ...] = ("knowledge_alignment", "self_awareness")
    beta: NotNegative = 0.3
    calibration_weight: NotNegative = PAPER_LIFT["confidence_calibration"]
    hedge_penalty: NotNegative = 0.0
    partial_credit: NotNegative = 0.0
    alignment: Literal["equations", "references", "critic"] = "equations"
    references: dict[str, Any] | None = None
    critic: dict[str, Any] | None = field(default=None, repr=False)  # It may hold an API key.
    scorers: Any = None  # A list of names, or a mapping from each name to a function, its options or None.
    priors: dict[str, float] = field(default_factory=dict)
    step_credit: bool | Literal["shuffled"] = True
    confidence_rule: ConfidenceRule | None = None
    confidence_loss_weight: NotNegative = 0.1
    tags: Any = None  # A mapping from a part to its two marks. It becomes `Tags`, or None for the standard ones.

    def __post_init__(self) -> None:
        from liftrl.rewards.rules import behavior_names

        check_types(self, "reward")
        object.__setattr__(self, "tags", read_tags(self.tags))
        wanted = f"a reward function, its name, {ENVIRONMENT} or {ANSWER}"
        graded = self.correctness is None or isinstance(self.correctness, str) or callable(self.correctness)
        require(graded, "reward.correctness", self.correctness, wanted)
        if self.variant not in VARIANTS:
            raise InputError(f"reward.variant is {self.variant!r}, which is unknown. {nearest(self.variant, VARIANTS)}")
        for name in self.paid:
            if name not in behavior_names():
                raise InputError(f"reward.paid names {name!r}, which is unknown. {nearest(name, behavior_names())}")
            if name in _NEVER_PAID:
                raise InputError(f"reward.paid cannot hold {name}: {_NEVER_PAID[name]}.")
        if not isinstance(self.scorers, Mapping):
            names = fit(self.scorers or (), tuple[str, ...], "reward.scorers")
            object.__setattr__(self, "scorers", dict.fromkeys(names))
        for name in self.scorers:
            if name in (*behavior_names(), *_OTHER_TERMS):
                raise InputError(f"reward.scorers cannot hold {name}, which names a behaviour or a term. Rename it.")
        if self.confidence_rule and self.variant in WITHOUT_SCORES:
            raise InputError(
                f"reward.confidence_rule is {self.confidence_rule}, but the variant {self.variant} has no calibration "
                "term for it to teach. Use the variant lift, or set the rule to null."
            )
        if self.priors and self.weights != "online":
            raise InputError("reward.priors are where online weights start, but reward.weights is fixed. Drop one.")
        for name in ("references", "critic"):
            if getattr(self, name) and self.alignment != name:
                raise InputError(f"reward.{name} is set, but is not used. Set reward.alignment to {name}.")
        calibration = {"outcome": 0.0, "surface": 0.0, "brier": 1.0}.get(self.variant, self.calibration_weight)
        if calibration + self.hedge_penalty + self.partial_credit > 1:
            raise InputError(
                f"A wrong answer could outrank a right one: the calibration weight ({calibration}), "
                f"reward.hedge_penalty ({self.hedge_penalty}) and reward.partial_credit ({self.partial_credit}) "
                "add up to more than 1. Lower one of them."
            )

    @property
    def alignment_options(self) -> dict[str, Any] | None:
        return self.references or self.critic

    @property
    def needs_gold(self) -> bool:
        """Whether attempts are graded against a gold answer."""
        return self.correctness in (None, ANSWER)

    @property
    def has_small_terms(self) -> bool:
        """Whether the reward has small terms beyond plain GRPO or RLCR, which dividing by the std would inflate."""
        return self.variant not in ("outcome", "brier") or bool(self.hedge_penalty or self.partial_credit)

    @property
    def scored_names(self) -> tuple[str, ...]:
        """The behaviours and scorers in the sum. A variant that reads no scores has none."""
        return () if self.variant in WITHOUT_SCORES else (*self.paid, *self.scorers)

    @property
    def rule(self) -> ConfidenceRule:
        """How confidence is trained. A custom variant defaults to `sampled`, which uses its own calibration term."""
        return self.confidence_rule or ("regression" if self.variant == "lift" else "sampled")
