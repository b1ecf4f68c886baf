"""The settings of `Reconsider`: the `reconsider:` section of a config."""

from dataclasses import dataclass
from typing import Literal

from liftrl.rewards.base.options import Count, PositiveShare, Probability, Share, check_types, require
from liftrl.train.reconsider.styles import Style

Mode = Literal["entropy", "auto", "random", "resample", "always", "off"]
FIXED_GATE_KEYS = ("quantile", "upper_quantile", "threshold", "upper_threshold")
_QUANTILE = 0.8


@dataclass(frozen=True)
class ReconsiderConfig:
    mode: Mode | None = None  # Becomes `entropy` if a quantile or a threshold is given, and else `auto`.
    cue: str | tuple[str, ...] = "reconsider"
    style: Style = "continue"
    entropy_over: Literal["both", "thinking", "answer"] = "both"
    quantile: Probability | None = None
    upper_quantile: Probability | None = None
    threshold: float | None = None
    upper_threshold: float | None = None
    buffer_size: Count = 512
    max_tokens: Count | None = None
    min_gain: Share = 0.05
    explore: PositiveShare = 0.03

    def __post_init__(self) -> None:
        check_types(self, "reconsider")
        object.__setattr__(self, "mode", self.mode or ("entropy" if self.fixed_gate_keys else "auto"))
        for name, lower in (("upper_quantile", self.lower_quantile), ("upper_threshold", self.threshold or 0.0)):
            upper = getattr(self, name)
            require(upper is None or upper > lower, f"reconsider.{name}", upper, f"above the lower bound, {lower}")
        require(bool(self.cues) and all(map(str.strip, self.cues)), "reconsider.cue", self.cue, "a cue's name or text")

    @property
    def fixed_gate_keys(self) -> list[str]:
        """The fixed gate's settings that were given."""
        return [key for key in FIXED_GATE_KEYS if getattr(self, key) is not None]

    @property
    def lower_quantile(self) -> float:
        return _QUANTILE if self.quantile is None else self.quantile

    @property
    def cues(self) -> tuple[str, ...]:
        return (self.cue,) if isinstance(self.cue, str) else self.cue
