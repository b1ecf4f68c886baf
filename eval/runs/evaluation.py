"""One evaluation of a model on fixed problems. `DriftCallback` and `liftrl track` both run this."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import cycle
from typing import TYPE_CHECKING, Any

import orjson

from liftrl.eval.runs.false_steps import as_score, check_steps, with_scores
from liftrl.eval.runs.files import EvaluatedSample
from liftrl.eval.stats.correction import in_sample
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.checkers import gold_from_row, gold_problem
from liftrl.rewards.files.problems import SOURCE_ROW
from liftrl.rewards.grading import Attempt, Verifier, grade
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Annotation, Gold, Labeller, Labels, Tags, Text, Trace, Verdict
from liftrl.rewards.rules import RuleLabeller
from liftrl.rewards.scorers.chosen import Chosen
from liftrl.rewards.scorers.steps import make_item
from liftrl.rewards.scoring.groups import Groups
from liftrl.rewards.scoring.rollout import Pass, Rollout
from liftrl.rewards.scoring.score import score
from liftrl.rewards.scoring.scored import Sampled, ScoredPass
from liftrl.rewards.scoring.scorer_set import ALIGNMENT
from liftrl.train.prompts import with_system_prompt
from liftrl.train.sampling.sampler import Sampler

if TYPE_CHECKING:
    from liftrl.rewards.scoring.reward import LiftReward
    from liftrl.train.sampling.codec import Codec

logger = logging.getLogger(__name__)

NAMED_PROBLEMS = 10


@dataclass(frozen=True, slots=True)
class Problem:
    """A held-out problem that can be graded."""

    id: str
    prompt: Text
    gold: Gold
    images: tuple[Any, ...] = ()
    row: Mapping[str, Any] = field(default_factory=dict)  # Every column, for scorers and a correctness function.

    @property
    def question(self) -> str:
        """The problem as the user put it, without system text."""
        return parse_trace("", self.prompt).prompt


@dataclass(frozen=True, slots=True)
class Sampling:
    """How each problem is sampled."""

    samples: int
    temperature: float
    max_tokens: int
    seed: int


@dataclass(frozen=True, slots=True)
class Graded:
    """One sample of a problem, with its verdict."""

    problem: Problem
    sample: int
    parsed: Pass
    verdict: Verdict
    entropy: float | None = None


def gradable_problems(
    rows: Sequence[Mapping[str, Any]], system_prompt: str | None = None, verifier: Verifier | None = None
) -> list[Problem]:
    """Problems from the rows of `read_problems`. Without a verifier, warns of and skips rows with unparsable gold.

    Rows that were read with `keep_source` give a problem the source's own columns, as a trainer would pass them.
    """
    problems: list[Problem] = []
    unreadable: list[str] = []
    for row in rows:
        prompt = with_system_prompt(row["prompt"], system_prompt) if system_prompt else row["prompt"]
        added = {name: row[name] for name in ("facts", "images") if row.get(name)}
        problem = Problem(
            str(row["problem_id"]),
            prompt,
            gold_from_row(row),
            tuple(row.get("images") or ()),
            {**row.get(SOURCE_ROW, row), **added, "prompt": prompt},
        )
        if verifier is None and (why := gold_problem(problem.gold, problem.question)):
            unreadable.append(f"{problem.id!r} ({why})")
        else:
            problems.append(problem)
    named = ", ".join(unreadable[:NAMED_PROBLEMS]) + (", ..." if len(unreadable) > NAMED_PROBLEMS else "")
    if not problems:
        raise InputError(f"No held-out problem has a gold answer that can be read: {named}. Check the answer column.")
    if unreadable:
        logger.warning(
            "%d of %d held-out problems are left out, because their gold answers cannot be read: %s",
            *(len(unreadable), len(rows), named),
        )
    return problems


def describe(
    problems: Sequence[Problem],
    sampling: Sampling,
    labeller: Labeller,
    lift_reference: str,
    judge_sample: float | None = None,
    tags: Tags | None = None,
    verifier: Verifier | None = None,
    episodes: bool = False,
) -> dict[str, Any]:
    """What must stay the same for two evaluations to be compared."""
    digest = hashlib.sha256()
    for problem in problems:
        gold = asdict(problem.gold)
        digest.update(orjson.dumps([problem.id, storable(problem.prompt), gold], default=str))
        if verifier or episodes:
            digest.update(orjson.dumps(storable_columns(problem.row), option=orjson.OPT_SORT_KEYS))
        for image in problem.images:
            digest.update(image.tobytes())
    return {
        "problems": f"{len(problems)} problems, hash {digest.hexdigest()[:12]}",
        **asdict(sampling),
        "labeller": labeller.name,
        "lift_reference": lift_reference,
        **({"judge_sample": judge_sample} if judge_sample else {}),
        **({"tags": tags.to_json()} if tags else {}),
        **({"correctness": verifier.name, "right_at": verifier.right_at} if verifier else {}),
        **({"episodes": True} if episodes else {}),
    }


def evaluate(
    problems: Sequence[Problem],
    sampler: Sampler,
    codec: "Codec",
    sampling: Sampling,
    labeller: Labeller,
    step: int,
    reward: "LiftReward | None" = None,
    checker: Chosen | None = None,
    judge_sample: float | None = None,
    verifier: Verifier | None = None,
) -> list[EvaluatedSample]:
    """`sample_and_grade`, and then `label_and_score`."""
    graded = sample_and_grade(problems, sampler, codec, sampling, verifier)
    return label_and_score(graded, sampling.temperature, labeller, step, reward, checker, judge_sample)


def sample_and_grade(
    problems: Sequence[Problem],
    sampler: Sampler,
    codec: "Codec",
    sampling: Sampling,
    verifier: Verifier | None = None,
    **arguments: Any,
) -> list[Graded]:
    """Sample and grade first passes. Calls the sampler once, even with no problems. `arguments` go to `grade`."""
    encoded = [codec.encode(problem.prompt, problem.images) for problem in problems]
    repeated = [problem for problem in problems for _ in range(sampling.samples)]
    requests = [request for request in encoded for _ in range(sampling.samples)]
    samples = sampler.sample(requests, sampling.max_tokens, temperature=sampling.temperature, seed=sampling.seed)
    passes = [
        codec.read(r, sample.ids, each.prompt) for r, sample, each in zip(requests, samples, repeated, strict=True)
    ]
    attempts = [one.attempt(each.gold, each.row) for one, each in zip(passes, repeated, strict=True)]
    verdicts = grade(attempts, verifier, codec, **arguments)
    entropies = [sum(each.entropies) / len(each.entropies) if each.entropies else None for each in samples]
    return list(map(Graded, repeated, cycle(range(sampling.samples)), passes, verdicts, entropies))


def label_and_score(
    graded: Sequence[Graded],
    temperature: float,
    labeller: Labeller,
    step: int,
    reward: "LiftReward | None" = None,
    checker: Chosen | None = None,
    judge_sample: float | None = None,
) -> list[EvaluatedSample]:
    """Label and score graded samples, and return the rows to store.

    `checker` looks for false steps. With a `reward`, it must be that reward's `step_checker`. With
    `judge_sample`, the rules label every trace and `labeller` that share of them.
    """
    if not graded:
        return []
    problems, traces = [each.problem for each in graded], [each.parsed.trace for each in graded]
    images = [problem.images for problem in problems] if any(problem.images for problem in problems) else None
    correct = [each.verdict.correct for each in graded]
    labels = (RuleLabeller() if judge_sample else labeller).label(traces, correct, images)
    paid = _paid(graded, reward) if reward else [None] * len(graded)
    rows = [
        EvaluatedSample(
            step=step,
            problem_id=problem.id,
            sample=each.sample,
            temperature=temperature,
            prompt=storable(problem.prompt),
            completion=trace.text,
            answer=None if problem.gold.answer is None else str(problem.gold.answer),
            unanswerable=problem.gold.unanswerable,
            entropy=each.entropy,
            tokens=sum(len(range(*turn.tokens)) for turn in each.parsed.turns if turn.own),
            annotation=_annotation(trace, each.verdict.correct, found),
            reward=scored.to_json() if scored and scored.terms else None,
            tags=trace.tags,
            finished=each.verdict.answered if each.verdict.value is not None or each.verdict.correct is None else None,
            turns=[{"role": "assistant" if t.own else "tool", "content": t.text} for t in each.parsed.episode] or None,
        )
        for each, problem, trace, found, scored in zip(graded, problems, traces, labels, paid, strict=True)
    ]
    if judge_sample:
        picked = [i for i, row in enumerate(rows) if in_sample(row.problem_id, row.sample, judge_sample)]
        for i, better in zip(picked, _label([rows[i] for i in picked], problems, labeller), strict=True):
            rows[i] = replace(rows[i], better_labels=better)
    if checker is None:
        return rows
    known = [one for one in paid if one and ALIGNMENT in one.values]
    if len(known) == len(rows):  # The reward has run the same scorer, and has its model loaded.
        scores = [as_score(checker, one.scores.get(ALIGNMENT), one.ranges, one.values[ALIGNMENT]) for one in known]
        return with_scores(rows, scores)
    items = [make_item(trace, each.gold, each.row) for trace, each in zip(traces, problems, strict=True)]
    return with_scores(rows, check_steps(checker, items))


def _paid(graded: Sequence[Graded], reward: "LiftReward") -> Sequence[ScoredPass | None]:
    """The reward's terms for each sample. Calls no judge, critic or policy, and does not update the online weights."""
    batch = [Sampled(Rollout(each.parsed), each.problem.gold, each.problem.row) for each in graded]
    verdicts, groups = [[each.verdict] for each in graded], Groups([each.problem.id for each in graded])
    scored = score(batch, verdicts, groups, reward.scorers, reward.learned, by_step=False, skip_models=True)
    return [each.first for each in scored.rollouts]


def _annotation(trace: Trace, correct: bool | None, labels: Labels) -> Annotation:
    return Annotation(correct, trace.answer, trace.confidence, labels, trace.abstains)


def label_again(
    rows: Sequence[EvaluatedSample], problems: Sequence[Problem], labeller: Labeller
) -> list[EvaluatedSample]:
    """The rows, with another try at those that have no labels."""
    labels = iter(_label([row for row in rows if row.unlabelled], problems, labeller))

    def labelled(row: EvaluatedSample) -> EvaluatedSample:
        if row.better_labels:
            return replace(row, better_labels=next(labels))
        return replace(row, annotation=replace(row.annotation, labels=next(labels)))

    return [labelled(row) if row.unlabelled else row for row in rows]


def regrade(rows: Sequence[EvaluatedSample], problems: Sequence[Problem]) -> list[EvaluatedSample]:
    """Stored rows as this version's parser, checkers and rules read them.

    A judge's labels and a correctness function's verdicts are kept.
    """
    by_id, rules = {problem.id: problem for problem in problems}, RuleLabeller()
    own, traces = [by_id[row.problem_id] for row in rows], [row.trace for row in rows]
    correct = [
        row.annotation.correct if row.finished is not None else grade([Attempt(trace, problem.gold)])[0].correct
        for row, trace, problem in zip(rows, traces, own, strict=True)
    ]
    found = map(_annotation, traces, correct, rules.label(traces, correct, [problem.images for problem in own]))
    return [
        replace(row, annotation=new if old.labeller == rules.name else replace(new, labels=old))
        for row, old, new in zip(rows, (row.annotation.labels for row in rows), found, strict=True)
    ]


def _label(rows: Sequence[EvaluatedSample], problems: Sequence[Problem], labeller: Labeller) -> list[Labels]:
    images = {problem.id: problem.images for problem in problems}
    correct = [row.annotation.correct for row in rows]
    return (
        labeller.label([row.trace for row in rows], correct, [images[row.problem_id] for row in rows]) if rows else []
    )


def storable_columns(row: Mapping[str, Any]) -> dict[str, Any]:
    """A problem's columns that JSON can hold, other than its prompt and its pictures."""

    def holds(cell: Any) -> bool:
        try:
            orjson.dumps(cell)
        except TypeError:
            return False
        return True

    return {name: cell for name, cell in row.items() if name not in ("prompt", "image", "images") and holds(cell)}


def storable(prompt: Text) -> Text:
    """The prompt with a placeholder for each image, so that it can be written as JSON."""
    if isinstance(prompt, str):
        return prompt
    messages = [dict(message) for message in prompt]
    for message in messages:
        if isinstance(message.get("content"), list):
            message["content"] = [
                part if part.get("type") == "text" else {"type": part.get("type")} for part in message["content"]
            ]
    return messages
