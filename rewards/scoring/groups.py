"""Which rollouts answer the same problem, where a group may lie across processes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Groups:
    """The groups of one batch. With many ranks, its methods are collectives: every rank must call them."""

    keys: Sequence[Hashable]  # One for each rollout of all ranks, in rank order. Equal keys make a group.
    own: slice = field(default_factory=lambda: slice(None))  # Where this rank's rollouts lie.
    gather: Callable[[Sequence[Any]], list[Any]] = (
        list  # Takes one item per local rollout, and returns the items of all ranks.
    )

    @property
    def rows(self) -> list[list[int]]:
        """Each group's indices into the rollouts of all ranks."""
        groups: dict[Hashable, list[int]] = {}
        for row, key in enumerate(self.keys):
            groups.setdefault(key, []).append(row)
        return list(groups.values())

    def grouped(self, items: Sequence[Item]) -> list[list[Item]]:
        """The items of all ranks, group by group."""
        everyone = self.gather(items)
        return [[everyone[row] for row in rows] for rows in self.rows]

    def own_share(self, grouped: Sequence[Sequence[Item]]) -> list[Item]:
        """The reverse of `grouped`: the items of this rank's rollouts, in their order."""
        placed = {row: item for pair in zip(self.rows, grouped, strict=True) for row, item in zip(*pair, strict=True)}
        return [placed[row] for row in range(len(self.keys))[self.own]]
