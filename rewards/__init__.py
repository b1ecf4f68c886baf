"""Read a trace, check its answer, detect behaviours and score it. Importing this needs no torch."""

from typing import TYPE_CHECKING

from liftrl.rewards.base.lazy import lazy_exports

__all__ = [
    "Facts",
    "Gold",
    "InputError",
    "Judge",
    "JudgeConfig",
    "LiftReward",
    "Needs",
    "RuleLabeller",
    "Trace",
    "Verdict",
    "correctness_reward",
    "lift_reward",
    "parse_trace",
    "register_behavior",
    "register_checker",
    "register_scorer",
    "register_variant",
]

if TYPE_CHECKING:
    from liftrl.rewards.base.errors import InputError
    from liftrl.rewards.checkers import register_checker
    from liftrl.rewards.judge import Judge, JudgeConfig
    from liftrl.rewards.parsing.trace import parse_trace
    from liftrl.rewards.records import Gold, Trace, Verdict
    from liftrl.rewards.rules import RuleLabeller, register_behavior
    from liftrl.rewards.scorers.protocol import Needs
    from liftrl.rewards.scorers.registry import register_scorer
    from liftrl.rewards.scoring.correctness import correctness_reward
    from liftrl.rewards.scoring.reward import LiftReward, lift_reward
    from liftrl.rewards.scoring.variants import Facts, register_variant
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "Facts": "scoring.variants",
            "Gold": "records",
            "InputError": "base.errors",
            "Judge": "judge",
            "JudgeConfig": "judge",
            "LiftReward": "scoring.reward",
            "Needs": "scorers.protocol",
            "RuleLabeller": "rules",
            "Trace": "records",
            "Verdict": "records",
            "correctness_reward": "scoring.correctness",
            "lift_reward": "scoring.reward",
            "parse_trace": "parsing.trace",
            "register_behavior": "rules",
            "register_checker": "checkers",
            "register_scorer": "scorers.registry",
            "register_variant": "scoring.variants",
        },
    )
