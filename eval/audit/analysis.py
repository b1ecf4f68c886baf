"""The lift analysis of anyone's traces. Needs no torch."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from liftrl.eval.audit.better_labels import BetterLabels, better_labels
from liftrl.eval.audit.notes import comparison_notes, correction_notes, summary_notes
from liftrl.eval.audit.result import AuditResult, Group
from liftrl.eval.audit.selection import NO_VALUE, Where, missing_column, natural_order, select, value_of
from liftrl.eval.audit.step_labels import LabelledSteps
from liftrl.eval.gap import LiftReference, check_lift_reference
from liftrl.eval.stats.table import ScorerInfo, TableBuilder, TraceTable
from liftrl.eval.summary import Summary, summarize
from liftrl.rewards.annotate import annotate_rows, labelling_failed
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.counts import Counts
from liftrl.rewards.files.formats.rows import Source
from liftrl.rewards.files.layouts.stored import OUR_KEY, PAPER_LABELLER, records_abstention
from liftrl.rewards.files.traces import TraceRow, read_traces
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import FORMAT_VERSION, Annotation, Labeller
from liftrl.rewards.rules import RuleLabeller
from liftrl.rewards.scorers.chosen import Chosen, Scorers, choose_scorers
from liftrl.train.config.drift import check_judge_sample

MOST_GROUPS = 2000
# Of each kind: right or wrong, with a failure or without.
EXAMPLES_PER_KIND = 2


def audit(
    traces: Source,
    baseline: Source | None = None,
    by: str | None = None,
    *,
    where: Where | None = None,
    baseline_where: Where | None = None,
    lift_reference: LiftReference = "evidence",
    labeller: Labeller | None = None,
    regrade: bool = False,
    columns: Mapping[str, str] | None = None,
    split: str | None = None,
    benchmark: str | None = None,
    encoding: str | None = None,
    workers: int = 1,
    seed: int = 0,
    scorers: Scorers | None = None,
    tags: Mapping[str, Any] | None = None,
    corrected_by: Source | None = None,
    judge_sample: float | None = None,
) -> AuditResult:
    """Measure lift, recovery and calibration; with a baseline, amplification and the gap too.

    `traces` and `baseline` are each a file, a folder, a hub data set or a list of dicts. Rows that hold an
    annotation are taken as they are, and the others are labelled by `labeller` (by default the rules). `by`
    repeats the analysis for each value of a column. `where` keeps the rows with given values, and `baseline_where`
    does so for the baseline, which it takes from `traces` if there is no other. `scorers` are a list of names, or
    a mapping as in `LiftReward`; the lift of each is reported, and so is that of any score that the rows hold.
    `tags` are the completions' own marks, as in `LiftReward`.

    `corrected_by` is a random sample of the traces with better labels, which correct prevalence, amplification, lift
    and the gap. Or, with `judge_sample`, the rules label every row and `labeller` that share of them.

    >>> rows = [{"prompt": "2 + 2?", "completion": f"<answer>{n}</answer>", "answer": "4"} for n in (4, 5)]
    >>> audit(rows).to_json()["accuracy"]
    0.5
    """
    if baseline is None and baseline_where:
        baseline = traces = list(traces) if isinstance(traces, Iterator) else traces

    def read(source: Source) -> Iterator[TraceRow]:
        return read_traces(source, columns=columns, split=split, benchmark=benchmark, encoding=encoding, tags=tags)

    check_judge_sample(judge_sample, "judge_sample", None if labeller else "labeller=Judge(...)")
    better = better_labels([] if corrected_by is None else [read(corrected_by)], labeller, judge_sample, seed)
    return audit_rows(
        select(better.watch(read(traces)), where, "sample"),
        None if baseline is None else select(better.watch(read(baseline)), baseline_where, "baseline"),
        by,
        lift_reference=lift_reference,
        labeller=None if judge_sample else labeller,
        regrade=regrade,
        workers=workers,
        seed=seed,
        scorers=choose_scorers(scorers),
        better=better,
    )


@dataclass(frozen=True, slots=True)
class _Labelled:
    table: TraceTable
    groups: dict[str, TraceTable]
    counts: Counts
    examples: list[dict[str, Any]]
    steps: LabelledSteps


def audit_rows(
    rows: Iterable[TraceRow],
    baseline_rows: Iterable[TraceRow] | None,
    by: str | None,
    *,
    lift_reference: LiftReference,
    labeller: Labeller | None,
    regrade: bool,
    workers: int,
    seed: int,
    scorers: Mapping[str, Chosen],
    better: BetterLabels | None = None,
) -> AuditResult:
    """`audit`, of rows that are already being read. `better` must have watched them before any was left out."""
    check_lift_reference(lift_reference)
    labeller, better = labeller or RuleLabeller(), better or BetterLabels()
    # Both are opened before either is labelled, so that a mistyped path costs no judge's time.
    rows, baseline_rows = _opened(rows), None if baseline_rows is None else _opened(baseline_rows)
    sample = _label(rows, by, labeller, regrade, workers, scorers, better, needs_column=True)
    before = None if baseline_rows is None else _label(baseline_rows, by, labeller, regrade, workers, scorers, better)
    better.check()

    def summary_of(labelled: _Labelled, baseline: TraceTable | None, group: str | None = None) -> Summary:
        table = labelled.table if group is None else labelled.groups[group]
        found = summarize(table, baseline, lift_reference=lift_reference, seed=seed)
        steps = labelled.steps.quality(seed, group)
        return replace(
            found, scorers={name: replace(one, steps=steps.get(name)) for name, one in found.scorers.items()}
        )

    summary = summary_of(sample, before.table if before else None)
    baselines, pairing_notes = _group_baselines(sample, before)
    notes = [*sample.counts.notes(), *summary_notes(summary), *sample.steps.notes()]
    if len(sample.table.labellers) > 1:
        notes.append(f"The rows have several labellers ({summary.labeller}), so lift may partly show how they differ.")
    if sample.counts.stored and not isinstance(labeller, RuleLabeller):
        notes.append(f"{sample.counts.stored:,} rows kept the labels stored in them. `liftrl annotate` relabels rows.")
    baseline_summary = None
    if before is not None:
        baseline_summary = summary_of(before, None)
        shared = len(set(sample.table.problem_ids) & set(before.table.problem_ids))
        notes += [f"Baseline: {note}" for note in before.counts.notes()]
        notes += comparison_notes(summary, baseline_summary, shared)
    elif lift_reference == "paper":
        notes.append("The paper's lifts are used only in the gap, which needs a baseline.")
    notes += correction_notes(summary, asked=better.asked)
    return AuditResult(
        summary=summary,
        counts=sample.counts,
        baseline=baseline_summary,
        by=by,
        groups=tuple(Group(name, summary_of(sample, baselines.get(name), name)) for name in sample.groups),
        notes=(*notes, *pairing_notes),
        examples=tuple(sample.examples),
    )


def _opened(rows: Iterable[TraceRow]) -> Iterator[TraceRow]:
    remaining = iter(rows)
    return chain(list(islice(remaining, 1)), remaining)


def _label(
    rows: Iterable[TraceRow],
    by: str | None,
    labeller: Labeller,
    regrade: bool,
    workers: int,
    scorers: Mapping[str, Chosen],
    better: BetterLabels,
    *,
    needs_column: bool = False,
) -> _Labelled:
    builder = TableBuilder(ScorerInfo(name, one.recipe, one.circular) for name, one in scorers.items())
    counts, examples, steps = Counts(), _Examples(), LabelledSteps()
    group_numbers: dict[str, int] = {}
    group_N = array("i")
    annotated = annotate_rows(rows, labeller, regrade=regrade, workers=workers, counts=counts, scorers=scorers)
    for row, annotation, labels in better.added(annotated):
        length = row.length
        if labels and labelling_failed(labels):
            counts.add("failed_labels", row.place)
        if annotation.labels.labeller == PAPER_LABELLER:
            # Its labels say nothing of confidence or abstention, so its many rows can skip the gold answer.
            builder.add(row.problem_id, annotation, length, unread=True, better=labels)
        else:
            builder.add(
                row.problem_id,
                annotation,
                length,
                row.gold.unanswerable,
                unread=length is None and _is_only_a_verdict(annotation),
                knows_abstention=row.annotation is None or records_abstention(row.row.get(OUR_KEY)),
                better=labels,
            )
        if length:
            examples.offer(row, annotation)
        group = None if by is None else value_of(row, by)
        if annotation.scores:
            steps.add(row, annotation, group)
        if group is not None:
            group_N.append(group_numbers.setdefault(group, len(group_numbers)))
            if len(group_numbers) > MOST_GROUPS:
                raise InputError(f"Column {by} has over {MOST_GROUPS:,} different values. Group by one with fewer.")
    if by is not None and needs_column and set(group_numbers) == {NO_VALUE}:
        raise missing_column(by, row, "sample")
    table = builder.build()
    names = sorted(group_numbers, key=natural_order)
    groups = {name: table.take(np.flatnonzero(np.asarray(group_N) == group_numbers[name])) for name in names}
    return _Labelled(table, groups, counts, examples.rows, steps)


def _is_only_a_verdict(annotation: Annotation) -> bool:
    return not annotation.labels.behaviors and annotation.answer is None and annotation.confidence is None


class _Examples:
    """The first few traces of each kind, with the text that their spans point into."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self._kinds: Counter[tuple[bool | None, bool]] = Counter()

    def offer(self, row: TraceRow, annotation: Annotation) -> None:
        kind = annotation.correct, any(annotation.labels.failures.values())
        if self._kinds[kind] == EXAMPLES_PER_KIND or (completion := row.completion) is None:
            return
        self._kinds[kind] += 1
        trace, answer = parse_trace(completion, row.prompt, row.tags), row.gold.answer
        self.rows.append(
            {
                "format_version": FORMAT_VERSION,
                "problem_id": row.problem_id,
                "prompt": trace.prompt,
                "completion": trace.text,
                "answer": None if answer is None else str(answer),
                "annotation": annotation.to_json(),
            }
        )


def _group_baselines(sample: _Labelled, before: _Labelled | None) -> tuple[dict[str, TraceTable], list[str]]:
    """What each group is compared with, and notes that say so.

    A column that divides the baseline too, such as the benchmark, pairs like with like. One that does not, such
    as the step or the model, leaves the whole baseline as every group's.
    """
    if before is None or not sample.groups:
        return {}, []
    if len(before.groups) == 1 or before.groups.keys().isdisjoint(sample.groups):
        return dict.fromkeys(sample.groups, before.table), ["Each group is compared with the whole baseline."]
    note = "Each group is compared with the baseline's rows of the same group."
    if absent := [name for name in sample.groups if name not in before.groups]:
        note += f" It has none for: {', '.join(absent)}."
    return before.groups, [note]
