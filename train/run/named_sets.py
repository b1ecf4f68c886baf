"""The problems of a run's named evaluation sets."""

import random
from dataclasses import replace

from liftrl.rewards.base.errors import InputError
from liftrl.train.config.drift import SetConfig
from liftrl.train.config.load import RunConfig
from liftrl.train.lab.generators import generator
from liftrl.train.run.problems import Row, read_source


def load_named_sets(config: RunConfig) -> dict[str, list[Row]]:
    """Each set of `drift.sets`. The choice of its problems does not depend on `seed`."""
    sets = {}
    for name, one in config.drift.sets.items():
        try:
            sets[name] = _load(one, one.problems or config.drift.problems, config)
        except InputError as error:
            raise InputError(f"drift.sets.{name}: {error}") from None
    return sets


def _load(one: SetConfig, wanted: int, config: RunConfig) -> list[Row]:
    if made := generator(one.dataset_name):
        # With the training set's seed, a generator that holds nothing out would make the training problems again.
        settings = replace(
            config.generator, **{"count": wanted, "seed": config.generator.seed + 1, **(one.generator or {})}
        )
        rows = [made.held_out(settings, i) for i in range(2 * wanted)] if made.held_out else made.problems(settings)
    else:
        roles = {"prompt": one.prompt_column, "answer": one.answer_column, "solution": one.solution_column}
        rows = read_source(
            config,
            one.dataset_name,
            one.dataset_config,
            split=one.dataset_split,
            columns={role: column for role, column in roles.items() if column},
            benchmark=one.benchmark,
            encoding=one.encoding,
        )
    rows = list({row["problem_id"]: row for row in rows}.values())
    # Not the first ones: data sets are often sorted by subject or difficulty.
    chosen = (rows[index] for index in sorted(random.Random(0).sample(range(len(rows)), min(wanted, len(rows)))))
    return [{**row, "task": one.task} if one.task else row for row in chosen]
