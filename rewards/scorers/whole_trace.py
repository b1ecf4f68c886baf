"""Scorers that judge a trace as a whole, and check no single step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from liftrl.rewards.judge import Judge
from liftrl.rewards.rules import behavior_score
from liftrl.rewards.scorers.protocol import Checked, Item


@dataclass(frozen=True)
class Behaviour:
    """A behaviour that the rules know, built in or registered."""

    name: str

    def __call__(self, batch: Sequence[Item]) -> list[Checked]:
        return [_whole(item, behavior_score(self.name, item.trace)) for item in batch]


@dataclass(frozen=True)
class Judged:
    """Knowledge alignment by an LLM. A trace has no score where the judge failed."""

    judge: Judge

    def __call__(self, batch: Sequence[Item]) -> list[Checked]:
        images = list(map(_images, batch))
        labels = self.judge.knowledge_alignment([item.trace for item in batch], images if any(images) else None)
        return [replace(_whole(item, label), failed=label is None) for item, label in zip(batch, labels, strict=True)]


def abstention(batch: Sequence[Item]) -> list[Checked]:
    """Score whether the model abstains, but only on unanswerable rows: anyone can claim that information is missing."""
    return [_whole(item, item.trace.abstains if item.gold.unanswerable else None) for item in batch]


def _whole(item: Item, score: float | None) -> Checked:
    return Checked([None] * len(item.ranges), score)


def _images(item: Item) -> Sequence[Any]:
    return item.row.get("images") or ([] if item.row.get("image") is None else [item.row["image"]])
