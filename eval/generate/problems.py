"""The problems to answer. Unlike held-out ones, they need no gold answer, and none is left out."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from liftrl.eval.generate.plan import Plan
from liftrl.eval.runs.evaluation import Problem
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.checkers import gold_from_row
from liftrl.rewards.checkers.registry import names_a_checker
from liftrl.rewards.files.formats.table import Row
from liftrl.train.sampling.codec import Codec

logger = logging.getLogger(__name__)


def posed(rows: Sequence[Row], plan: Plan, codec: Codec) -> list[Problem]:
    """The rows that `read_problems` gave, as the model should see them."""
    prompting = plan.prompting
    if row := next((row for row in rows if row.get("images")), None):
        if not codec.takes_images:
            raise InputError(f"Problem {row['problem_id']!r} has images, but the model is text-only. Use another.")
        if prompting.prompt_template:
            raise InputError(
                f"Problem {row['problem_id']!r} has images, which a plain-text prompt cannot hold. Give the model a "
                "chat prompt with --system_prompt."
            )
    golds = [gold_from_row(row) for row in rows]
    tasks = set() if plan.whole_replies else {gold.task for gold in golds}
    if unknown := sorted(task for task in tasks if task and not names_a_checker(task)):
        logger.warning(
            "The task %r names no checker, so in such rows the answers pick one. Load your own with --plugin.",
            unknown[0],
        )
    return [
        Problem(
            str(row["problem_id"]),
            prompting.apply(row["prompt"], codec.chats),
            replace(gold, task=None) if gold.task in unknown else gold,
            tuple(row.get("images") or ()),
            row,
        )
        for row, gold in zip(rows, golds, strict=True)
    ]
