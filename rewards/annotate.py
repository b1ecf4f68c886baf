"""Giving each trace a verdict, labels and scores: the rows of a file, as a stream."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.checkers.registry import names_a_checker, needs_tests
from liftrl.rewards.files.counts import Counts
from liftrl.rewards.files.traces import TraceRow
from liftrl.rewards.grading import Attempt, grade
from liftrl.rewards.parsing.final_answer import final_answer
from liftrl.rewards.parsing.messages import read_prompt
from liftrl.rewards.parsing.statements import boxed, tagged
from liftrl.rewards.parsing.thinking import split_thinking
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Annotation, Gold, Labeller, Labels, Tags, Text, Trace, Verdict
from liftrl.rewards.rules import RuleLabeller
from liftrl.rewards.scorers.chosen import Scorers, choose_scorers
from liftrl.rewards.scorers.rows import with_scores
from liftrl.rewards.workers import worker_pool

__all__ = ["Counts", "annotate_rows"]

# Small batches keep workers evenly loaded. A judge needs large ones to keep its requests in flight.
_RULES_BATCH = 32
_JUDGE_BATCH = 256
# What may stand around an answer without being reasoning: tags, LaTeX commands and "The final answer is".
_WRAPPING = re.compile(r"</?\w+>|\\[a-z]+|\b(?:the|final|answer|is)\b|\W", re.IGNORECASE)
_LONGEST_BARE_ANSWER = 200


def labelling_failed(labels: Labels) -> bool:
    """Whether a labeller was asked about behaviours and decided none, as when a judge refuses a long trace."""
    return bool(labels.behaviors) and all(label is None for label in labels.behaviors.values())


def _annotation(trace: Trace, correct: bool | None, labels: Labels) -> Annotation:
    return Annotation(correct, trace.answer, trace.confidence, labels, trace.abstains)


@dataclass(frozen=True, slots=True)
class _Job:
    """What a worker needs of a row."""

    place: str
    completion: Text
    prompt: Text | None
    gold: Gold | None
    verdict: bool | None  # The file's own.
    is_named: bool  # The user named the verdict's column.
    kept: Annotation | None  # Stored labels that stay while the row is graded again.
    images: Sequence[Any]
    tags: Tags | None


# The annotation, our checker's verdict, and the count that a trace without reasoning goes into.
_Result = tuple[Annotation, Verdict | None, str | None]
_Batch = list[tuple[TraceRow, _Job | None]]


def annotate_rows(
    rows: Iterable[TraceRow],
    labeller: Labeller,
    *,
    regrade: bool = False,
    relabel: bool = False,
    workers: int = 1,
    counts: Counts | None = None,
    scorers: Scorers | None = None,
) -> Iterator[tuple[TraceRow, Annotation]]:
    """Each row with its annotation, in order and in flat memory. `annotation.correct` is None without a verdict.

    Stored annotations are taken as they are, unless `relabel`. The file's own verdict is used where it has one,
    and our checker's elsewhere. But a marked answer that equals the gold answer is right, unless the user named the
    verdict's column. With `regrade`, ours is used wherever there is a completion and a gold answer.
    `workers` are processes for the rules; any other labeller runs in this one, and so do `scorers`, which are
    a list of names, or a mapping as in `LiftReward`.
    """
    if workers < 1:
        raise InputError(f"The number of workers is {workers}. Give 1 or more.")
    counts = Counts() if counts is None else counts
    chosen = choose_scorers(scorers)
    annotated = _labelled(rows, labeller, regrade, relabel, workers, counts)
    if chosen:
        annotated = with_scores(annotated, chosen, counts)
    return _counting_dropped_scores(annotated, counts) if relabel else annotated


def _counting_dropped_scores(
    annotated: Iterator[tuple[TraceRow, Annotation]], counts: Counts
) -> Iterator[tuple[TraceRow, Annotation]]:
    """The text may have changed since a score was stored, so it goes when the labels do."""
    for row, annotation in annotated:
        if row.annotation and row.annotation.scores.keys() - annotation.scores.keys():
            counts.add("dropped_scores", row.place)
        yield row, annotation


def _labelled(
    rows: Iterable[TraceRow], labeller: Labeller, regrade: bool, relabel: bool, workers: int, counts: Counts
) -> Iterator[tuple[TraceRow, Annotation]]:
    remaining = iter(rows)
    for row in remaining:
        # Until a row needs work, stored annotations pass straight through: a large audit is mostly this loop.
        stored = row.annotation
        if stored is None or regrade or relabel:
            yield from _annotate(chain([row], remaining), labeller, regrade, relabel, workers, counts)
            return
        counts.rows += 1
        counts.stored += 1
        if stored.correct is None:
            counts.add("no_verdict", row.place)
        yield row, stored


def _annotate(
    rows: Iterator[TraceRow], labeller: Labeller, regrade: bool, relabel: bool, workers: int, counts: Counts
) -> Iterator[tuple[TraceRow, Annotation]]:
    by_rules = isinstance(labeller, RuleLabeller)
    # The rules do not look at images, so none is decoded for them.
    planned = ((row, _job(row, regrade, relabel, counts, with_images=not by_rules)) for row in rows)
    batches = iter(lambda: list(islice(planned, _RULES_BATCH if by_rules else _JUDGE_BATCH)), [])
    for batch, results in _work_through(batches, labeller, regrade, workers if by_rules else 1):
        for row, job in batch:
            counts.rows += 1
            if job is None:
                annotation = _as_it_is(row, labeller, counts, wanted_text=regrade or relabel)
            else:
                annotation, ours, lack = next(results)
                if lack:
                    counts.add(lack, job.place)
                _count(job, annotation, ours, regrade, counts)
            if annotation.correct is None:
                counts.add("no_verdict", row.place)
            yield row, annotation


def _job(row: TraceRow, regrade: bool, relabel: bool, counts: Counts, *, with_images: bool) -> _Job | None:
    stored = row.annotation
    if (stored and not regrade and not relabel) or (completion := row.completion) is None:
        return None
    gold = row.gold
    if gold.task and not names_a_checker(gold.task):
        counts.add("unknown_task", row.place)
        gold = replace(gold, task=None)
    gradable = gold.answer is not None or gold.board is not None or gold.unanswerable or bool(gold.task)
    if needs_tests(gold) and needs_tests(gold, read_prompt(row.prompt)[0]):  # Most rows are spared reading the prompt.
        counts.add("programs", row.place)
        gradable = False
    verdict, is_named = row.verdict, row.verdict_is_named
    if stored and "format_version" in row.row and row.row.get("finished") is not None:
        # A run's correctness function graded it, and comparing texts cannot stand in for that.
        gradable, verdict = False, verdict if is_named else stored.correct
    if verdict is None and stored and not (relabel and gradable):
        verdict = stored.correct
    kept = None if relabel else stored
    images = row.images if with_images and kept is None else ()
    checked = gold if gradable else None
    return _Job(row.place, completion, row.prompt, checked, verdict, is_named, kept, images, row.tags)


def _work_through(
    batches: Iterator[_Batch], labeller: Labeller, regrade: bool, workers: int
) -> Iterator[tuple[_Batch, Iterator[_Result]]]:
    def jobs(batch: _Batch) -> list[_Job]:
        return [job for _, job in batch if job is not None]

    if workers == 1:
        yield from ((batch, iter(_work(jobs(batch), labeller, regrade))) for batch in batches)
        return
    with worker_pool(workers) as pool:
        waiting: deque[tuple[_Batch, Future[list[_Result]]]] = deque()
        for batch in batches:
            waiting.append((batch, pool.submit(_work, jobs(batch), labeller, regrade)))
            # Enough ahead that one slow batch starves nobody, and no more, so that memory stays flat.
            if len(waiting) > 8 * workers:
                oldest, future = waiting.popleft()
                yield oldest, iter(future.result())
        yield from ((batch, iter(future.result())) for batch, future in waiting)


def _work(jobs: list[_Job], labeller: Labeller, regrade: bool) -> list[_Result]:
    traces = [parse_trace(job.completion, job.prompt, job.tags) for job in jobs]
    ours = [_checked(trace, job) for trace, job in zip(traces, jobs, strict=True)]
    correct = [_chosen(*each, regrade) for each in zip(jobs, traces, ours, strict=True)]
    fresh = [i for i, job in enumerate(jobs) if job.kept is None]
    images = [jobs[i].images for i in fresh] if any(job.images for job in jobs) else None
    labelled = labeller.label([traces[i] for i in fresh], [correct[i] for i in fresh], images) if fresh else []
    labels = dict(zip(fresh, labelled, strict=True))
    annotations = (
        _regraded(job.kept, correct[i]) if job.kept else _annotation(traces[i], correct[i], labels[i])
        for i, job in enumerate(jobs)
    )
    return list(zip(annotations, ours, (_lack(trace.standard) for trace in traces), strict=True))


def _lack(trace: Trace) -> str | None:
    """Many traces without reasoning usually mean that the wrong column was read."""
    text = trace.text
    if len(text) > _LONGEST_BARE_ANSWER:
        return None
    if not text.strip():
        return "empty"
    for start, end in filter(None, (trace.answer_range, trace.confidence_range)):
        text = text[:start] + " " * (end - start) + text[end:]
    # A single word or formula is an answer, whether or not the parser took it for one.
    is_one_word = trace.text.isascii() and len(trace.text.split()) == 1 and trace.answer is None
    return "only_answer" if is_one_word or not _WRAPPING.sub("", text) else None


def _regraded(stored: Annotation, correct: bool | None) -> Annotation:
    labels = stored.labels
    if correct != stored.correct and "lucky_guess" in labels.failures:
        # It was decided under the old verdict, and only a right answer can be lucky.
        failures = {**labels.failures, "lucky_guess": False if correct is False else None}
        labels = replace(labels, failures=failures, spans=tuple(s for s in labels.spans if s.label != "lucky_guess"))
    return replace(stored, correct=correct, labels=labels)


def _checked(trace: Trace, job: _Job) -> Verdict | None:
    try:
        return None if job.gold is None else grade([Attempt(trace, job.gold)])[0]
    except InputError as error:
        raise InputError(f"{job.place}: {error}") from None


def _chosen(job: _Job, trace: Trace, ours: Verdict | None, regrade: bool) -> bool | None:
    if ours is None or ours.correct is None or job.gold is None:
        return job.verdict
    # Many graders reject 3/2 for \frac{3}{2}. Our "wrong" proves less: the answer may be in a form that we cannot read.
    if regrade or job.verdict is None:
        return ours.correct
    proved = ours.correct and not job.is_named and not job.gold.unanswerable
    return job.verdict or (proved and _is_explicit(trace))


def _is_explicit(trace: Trace) -> bool:
    """Whether the answer is in tags or a box, or is a labelled number. Any other was picked out of prose."""
    text = trace.standard.text
    reply = text[split_thinking(text).reply_start :]
    found = final_answer(reply, trace.prompt)
    enclosed = found and (tagged(reply) or boxed(reply))
    return bool(found and found.marked and (enclosed or any(map(str.isdigit, found.text))))


def _as_it_is(row: TraceRow, labeller: Labeller, counts: Counts, *, wanted_text: bool) -> Annotation:
    if row.annotation is None or wanted_text:
        counts.add("no_text", row.place)
    if row.annotation is not None:
        counts.stored += 1
        return row.annotation
    verdict = row.verdict
    counts.file_verdicts += verdict is not None
    return Annotation(verdict, None, None, Labels(labeller.name))


def _count(job: _Job, annotation: Annotation, ours: Verdict | None, regrade: bool, counts: Counts) -> None:
    graded = ours is not None and ours.correct is not None
    if graded and (regrade or job.verdict is None):
        counts.graded += 1
    elif annotation.correct != job.verdict:
        counts.add("overruled", job.place)
    elif job.verdict is not None:
        counts.file_verdicts += 1
    if job.kept is not None:
        counts.stored += 1
    elif labelling_failed(annotation.labels) and job.completion:
        counts.add("failed_labels", job.place)
    if ours is None:
        return
    if ours.timed_out:
        counts.add("timeouts", job.place)
    elif ours.correct is None:
        counts.add("unreadable_gold", job.place)
    elif job.verdict is not None:
        counts.compared += 1
        if job.verdict != ours.correct:
            counts.add("disagreements", job.place)
