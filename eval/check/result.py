"""What a check found. `--json` prints these fields as they stand."""

from dataclasses import asdict, dataclass, field
from typing import Any

from liftrl.rewards.records import FORMAT_VERSION


@dataclass(frozen=True)
class Term:
    varies: float  # The share of groups in which what it pays differs between rollouts.
    score_varies: float | None = None  # The same for its score s_b, which wrong answers have too.
    lift: float | None = None  # The score's, within prompts.
    lift_ci: tuple[float, float] | None = None


@dataclass(frozen=True)
class Gate:
    """What the hook did with the sampled rollouts."""

    mode: str
    rate: float  # The share that got a second pass.
    no_room_rate: float  # The share that were chosen, and had no tokens left for one.
    looks: int
    mended: int
    broken: int
    extra_tokens: float  # As a share of the first passes' tokens.


@dataclass(frozen=True)
class Example:
    """One first pass, as the model wrote it."""

    problem: str
    completion: str
    correct: bool | None
    reward: float | None


@dataclass(frozen=True)
class Arm:
    """What the rollouts show of one reward."""

    can_learn: bool
    terms: dict[str, Term]
    warnings: list[str]


@dataclass(frozen=True)
class AbTest:
    sampled_arm: str
    arms: dict[str, Arm]
    seeds: int
    detectable_accuracy: float | None
    projected_seconds: float


@dataclass(frozen=True)
class Check:
    """Rates are of first passes. Every figure is None where bad input stopped the check, and `warnings` says why."""

    can_learn: bool | None = None
    groups: int = 0
    rollouts: int = 0
    accuracy: float | None = None
    answer_rate: float | None = None
    confidence_rate: float | None = None
    reasoning_rate: float | None = None
    cut_off_rate: float | None = None
    terms: dict[str, Term] = field(default_factory=dict)
    gate: Gate | None = None
    seconds_per_step: float | None = None
    steps: int | None = None
    projected_seconds: float | None = None  # Of one run's steps and drift evaluations.
    ab: AbTest | None = None
    examples: list[Example] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}
