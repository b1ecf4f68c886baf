"""Adding scorers' values to the annotations of a file's rows, a batch at a time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.checkers.gold import for_scorers
from liftrl.rewards.files.counts import Counts
from liftrl.rewards.files.traces import TraceRow
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Annotation, Score, StepValue
from liftrl.rewards.scorers.apply import apply_scorer
from liftrl.rewards.scorers.chosen import Chosen
from liftrl.rewards.scorers.protocol import Item, Peer, needs_of
from liftrl.rewards.scorers.steps import episode_of, make_item

_BATCH = 64

Annotated = tuple[TraceRow, Annotation]


def with_scores(annotated: Iterator[Annotated], scorers: Mapping[str, Chosen], counts: Counts) -> Iterator[Annotated]:
    """The same rows, scored in this process, so that a scorer loads its model once.

    If a scorer needs the group, all rows are held in memory: a problem's traces may lie anywhere in the file.
    """
    groups = None
    if any(needs_of(one.scorer).group for one in scorers.values()):
        rows = list(annotated)
        annotated, groups = iter(rows), _groups(rows)
    while batch := list(islice(annotated, _BATCH)):
        lacking = [[name for name, one in scorers.items() if not _has(found, name, one)] for _, found in batch]
        counts.stored_scores += sum(len(names) < len(scorers) for names in lacking)
        items = {i: item for i, (row, _) in enumerate(batch) if lacking[i] and (item := _item(row, groups))}
        fresh: dict[int, dict[str, Score]] = {i: {} for i in items}
        for name, one in scorers.items():
            if not (asked := [i for i in items if name in lacking[i]]):
                continue
            try:
                results = apply_scorer(name, one.scorer, [items[i] for i in asked])
            except InputError as error:
                raise InputError(f"In the batch from {batch[asked[0]][0].place}: {error}") from None
            if any(found.failed for found in results) and not any(v is not None for r in results for v in r.values):
                server = getattr(one.scorer, "server", None)
                raise InputError(
                    server.last_error if server else f"The scorer {name} failed on every trace of a batch."
                )
            for i, found in zip(asked, results, strict=True):
                if found.failed:
                    counts.add("failed_scores", batch[i][0].place)
                    continue
                steps = tuple(StepValue(*span, v) for span, v in zip(items[i].ranges, found.values, strict=True))
                fresh[i][name] = Score(one.recipe, found.score, steps, one.circular)
        for i, (row, annotation) in enumerate(batch):
            # Drop outdated scores, even on a row that has no text and so cannot be scored again.
            kept = {name: score for name, score in annotation.scores.items() if name not in lacking[i]}
            scores = kept | fresh.get(i, {})
            yield row, annotation if scores == annotation.scores else replace(annotation, scores=scores)


def _has(annotation: Annotation, name: str, chosen: Chosen) -> bool:
    return chosen.by_name and name in annotation.scores and annotation.scores[name].scorer == chosen.recipe


def _groups(rows: Sequence[Annotated]) -> dict[str, list[tuple[TraceRow, Peer]]]:
    groups = defaultdict(list)
    for row, annotation in rows:
        if (completion := row.completion) is not None:
            groups[row.problem_id].append(
                (row, Peer(parse_trace(completion, row.prompt, row.tags), annotation.correct))
            )
    return groups


def _item(row: TraceRow, groups: Mapping[str, Sequence[tuple[TraceRow, Peer]]] | None) -> Item | None:
    """The scorer's input for a row, with the column names used in training. None for a row without text."""
    if (completion := row.completion) is None:
        return None
    prompt, gold = row.prompt, row.gold
    columns = {**row.row, "prompt": prompt, "answer": gold.answer, "facts": row.facts}
    if gold.solution is not None:
        columns["solution"] = gold.solution
    item = make_item(parse_trace(completion, prompt, row.tags), for_scorers(gold), columns, episode_of(completion))
    if groups is None:
        return item
    return replace(item, group=tuple(peer for other, peer in groups[row.problem_id] if other is not row))
