"""The problem generators that `dataset_name` can name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import nearest
from liftrl.train.config.sections import GeneratorConfig
from liftrl.train.demos import Demo
from liftrl.train.lab import arithmetic, facts, safes
from liftrl.train.lab.pictures import picture_problem
from liftrl.train.lab.sums import sum_problem
from liftrl.train.rush_hour_problems import rush_hour_problems

Row = dict[str, Any]


@dataclass(frozen=True)
class Generator:
    problems: Callable[[GeneratorConfig], list[Row]]
    held_out: Callable[[GeneratorConfig, int], Row] | None = None  # By index. Without it, some are split off.
    demo: Callable[[GeneratorConfig, int, int], Demo] | None = None  # By the warm-up's seed and an index.
    phrases: tuple[str, ...] = arithmetic.PHRASES  # The lab's model has a token for each.


def _split(problem: Callable[[GeneratorConfig, int, bool], Row], **others: Any) -> Generator:
    return Generator(
        lambda made: [problem(made, index, False) for index in range(made.count)],
        lambda made, index: problem(made, index, True),
        **others,
    )


_GENERATORS = {
    "generated:arithmetic": _split(
        lambda made, index, held_out: arithmetic.arithmetic_problem(
            made.seed, index, held_out, made.unanswerable, made.difficulty
        ),
        demo=lambda made, seed, index: arithmetic.arithmetic_demo(
            seed, index, made.unanswerable, made.difficulty, made.slips
        ),
    ),
    "generated:facts": _split(
        lambda made, index, held_out: facts.facts_problem(made.seed, index, held_out),
        demo=lambda made, seed, index: facts.facts_demo(seed, index, made.shortcuts, made.second_looks),
        phrases=facts.PHRASES,
    ),
    "generated:safes": _split(
        lambda made, index, held_out: safes.safe_problem(made.seed, index, held_out),
        demo=lambda made, seed, index: safes.safe_demo(seed, index),
        phrases=safes.PHRASES,
    ),
    "generated:sums": _split(lambda made, index, held_out: sum_problem(made.seed, index, held_out)),
    "generated:pictures": Generator(lambda made: [picture_problem(made.seed, index) for index in range(made.count)]),
    "generated:rush_hour": Generator(lambda made: rush_hour_problems(made.count, made.seed, made.difficulty)),
}


def generator(name: str) -> Generator | None:
    """None for a name that is no generator's, such as a file's."""
    if name.startswith("generated:") and name not in _GENERATORS:
        raise InputError(f"There is no problem generator {name}. {nearest(name, _GENERATORS)}")
    return _GENERATORS.get(name)
