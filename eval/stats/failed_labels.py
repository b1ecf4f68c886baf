"""Traces on which a labeller failed.

A judge does not fail at random: it refuses the longest traces, which are also the ones that hedge and backtrack. So
nothing is assumed of their labels. A few failures widen each interval to hold whatever those labels were, and with
more, the figures that rest on that labeller are not estimated.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from liftrl.eval.stats.table import Floats, Mask, TraceTable

# Of the traces that a labeller was given. This is also the most that leaving them out can move a prevalence.
MOST_FAILED = 0.1


def count_failed(table: TraceTable) -> int:
    return sum(int(failed_N.sum()) for failed_N in (table.unlabelled, table.better_unlabelled) if failed_N is not None)


def first_failed_too_often(table: TraceTable) -> bool:
    return table.unlabelled is not None and bool(table.unlabelled.sum() > MOST_FAILED * len(table))


def better_failed_too_often(table: TraceTable) -> bool:
    if table.better_unlabelled is None:
        return False
    sampled_N = np.any([table.better_unlabelled, *(~np.isnan(each_N) for each_N in table.better.values())], axis=0)
    return bool(table.better_unlabelled.sum() > MOST_FAILED * sampled_N.sum())


def trusted(table: TraceTable) -> TraceTable:
    """The table, with every label unknown if its labeller failed too often."""
    if not first_failed_too_often(table):
        return table
    unknown_N = np.full(len(table), np.nan)
    behaviors, failures = (dict.fromkeys(labels, unknown_N) for labels in (table.behaviors, table.failures))
    return replace(table, behaviors=behaviors, failures=failures)


def filled(table: TraceTable, label: Callable[[str, TraceTable], Floats | float]) -> TraceTable:
    """The table as if each failed trace had got `label(name, table)`. A label that no trace has stays unknown."""

    def fill(columns: Mapping[str, Floats], failed_N: Mask | None) -> dict[str, Floats]:
        return {
            name: each_N
            if failed_N is None or np.isnan(each_N).all()
            else np.where(failed_N, label(name, table), each_N)
            for name, each_N in columns.items()
        }

    return replace(
        table,
        behaviors=fill(table.behaviors, table.unlabelled),
        failures=fill(table.failures, table.unlabelled),
        better=fill(table.better, None if better_failed_too_often(table) else table.better_unlabelled),
    )
