"""From a batch's rollouts to their verdicts, and from those to their rewards. No trainer is involved.

verdicts = grade_rollouts(batch, verifier)
scored = score(batch, verdicts, groups, scorers, learned)
learned = update(learned, scored)                           # learning.py
advantages(scored)                                          # liftrl.train.credit
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress, islice
from typing import Any

from liftrl.rewards.checkers.gold import for_scorers
from liftrl.rewards.grading import Verifier, grade
from liftrl.rewards.parsing.tokens import Decoder
from liftrl.rewards.records import Verdict
from liftrl.rewards.scorers.protocol import Item, Peer, Policy
from liftrl.rewards.scorers.steps import step_ranges
from liftrl.rewards.scoring.groups import Groups
from liftrl.rewards.scoring.learning import Learned
from liftrl.rewards.scoring.scored import Evidence, Sampled, ScoredBatch, ScoredPass, ScoredRollout, change
from liftrl.rewards.scoring.scorer_set import ALIGNMENT, ScorerSet
from liftrl.rewards.scoring.terms import reward_terms

_SECOND_PASS_SHARE = 0.5


def grade_rollouts(
    batch: Sequence[Sampled], verifier: Verifier | None = None, decoder: Decoder | None = None, **arguments: Any
) -> list[list[Verdict]]:
    """The verdicts on each rollout's `attempts`, from one call of `grade`."""
    attempts = [each.attempts for each in batch]
    if log_extra := arguments.get("log_extra"):
        # The completions table has a row for each rollout, which gets its first attempt's value.
        firsts = [not n for own in attempts for n in range(len(own))]
        arguments["log_extra"] = lambda name, values: log_extra(name, list(compress(values, firsts)))
    verdicts = iter(grade([one for own in attempts for one in own], verifier, decoder, **arguments))
    return [list(islice(verdicts, len(own))) for own in attempts]


def score(
    batch: Sequence[Sampled],
    verdicts: Sequence[Sequence[Verdict]],
    groups: Groups,
    scorers: ScorerSet,
    learned: Learned,
    policy: Policy | None = None,
    *,
    by_step: bool = True,
    skip_models: bool = False,
) -> ScoredBatch:
    """This rank's rollouts with their rewards, and what the groups of all ranks show.

    Without `by_step`, a trace is cut into steps only if its score depends on them. `skip_models` asks neither the
    judge, whose place `alignment` takes, nor a scorer that needs the policy.
    """
    graded = [_graded_passes(*pair) for pair in zip(batch, verdicts, strict=True)]
    checked = _checked(batch, graded, groups, scorers, policy, by_step, skip_models)
    judged = scorers.judge is not None and not skip_models
    evidence = groups.grouped([_evidence(passes, judged) for passes in checked])
    # Paying only those of a group that the judge reached would favour them by luck.
    lost = [[any(row.unjudged for row in group)] * len(group) for group in evidence]
    evidence = [
        [replace(row, scores=_without_judge(row.scores)) for row in group] if flags[0] else group
        for group, flags in zip(evidence, lost, strict=True)
    ]

    config, weights, rollouts = scorers.config, learned.weights(scorers), []
    for each, own, passes, is_lost in zip(batch, verdicts, checked, groups.own_share(lost), strict=True):
        reward = None
        if passes[0].verdict.correct is not None:
            for n, one in enumerate(passes):
                scores = _without_judge(one.scores) if is_lost else one.scores
                terms = reward_terms(config, one.read.trace, each.gold, one.verdict, scores, weights)
                passes[n] = ScoredPass(one.read, one.verdict, terms, scores, one.ranges, one.values)
            # Centred, so that earning a second try pays nothing on average and rambling is not learned.
            gain = _gain(passes)
            reward = passes[0].total + (0.0 if gain is None else _SECOND_PASS_SHARE * (gain - learned.mean_gain))
        second = passes[1] if len(passes) > 1 else None
        sign = change(each.rollout, own)
        rollouts.append(ScoredRollout(each.rollout, each.gold, passes[0], second, reward, sign, each.row))
    return ScoredBatch(rollouts, config, weights, groups, evidence)


def _graded_passes(sampled: Sampled, verdicts: Sequence[Verdict]) -> list[ScoredPass]:
    """The passes that are trained on. A second one without a verdict is left out, and so gets no credit."""
    passes = sampled.rollout.passes
    first, *second = map(ScoredPass, passes, verdicts[-len(passes) :])
    return [first, *(one for one in second if None not in (first.verdict.correct, one.verdict.correct))]


def _checked(
    batch: Sequence[Sampled],
    graded: Sequence[list[ScoredPass]],
    groups: Groups,
    scorers: ScorerSet,
    policy: Policy | None,
    by_step: bool,
    skip_models: bool,
) -> list[list[ScoredPass]]:
    """The passes with their scores and step values, where they have a verdict."""
    if not scorers.config.scored_names:
        return list(graded)
    by_step = by_step or scorers.needs_steps
    peers = _peers(graded, groups) if scorers.needs_group else [None] * len(batch)
    places, items = [], []
    for row, (each, passes, group) in enumerate(zip(batch, graded, peers, strict=True)):
        for n, one in enumerate(passes if passes[0].verdict.correct is not None else ()):
            trace = one.read.trace
            ranges = step_ranges(trace) if by_step else ()
            places.append((row, n))
            items.append(Item(trace, ranges, for_scorers(each.gold), each.row, one.read.turns, group))
    results, checked = scorers.check(items, policy, skip_models), [list(passes) for passes in graded]
    for i, ((row, n), item) in enumerate(zip(places, items, strict=True)):
        checked[row][n] = ScoredPass(
            graded[row][n].read,
            graded[row][n].verdict,
            scores={name: s for name, found in results.items() if (s := found[i].score) is not None},
            ranges=item.ranges,
            values={name: found[i].values for name, found in results.items()} if by_step else {},
        )
    return checked


def _peers(graded: Sequence[Sequence[ScoredPass]], groups: Groups) -> Sequence[tuple[Peer, ...] | None]:
    """For each rollout, the first passes of the others in its group."""
    grouped = groups.grouped([Peer(passes[0].read.trace, passes[0].verdict.correct) for passes in graded])
    return groups.own_share([[(*group[:n], *group[n + 1 :]) for n in range(len(group))] for group in grouped])


def _evidence(passes: Sequence[ScoredPass], judged: bool) -> Evidence:
    correct = passes[0].verdict.correct
    unjudged = judged and correct is not None and any(ALIGNMENT not in one.scores for one in passes)
    return Evidence(correct, passes[0].scores, _gain(passes), unjudged)


def _gain(passes: Sequence[ScoredPass]) -> int | None:
    return bool(passes[1].verdict.correct) - bool(passes[0].verdict.correct) if len(passes) > 1 else None


def _without_judge(scores: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in scores.items() if name != ALIGNMENT}
