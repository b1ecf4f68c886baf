"""From a batch's rollouts to their verdicts, and from those to their rewards. No trainer is involved.

verdicts = grade_rollouts(batch, verifier)
scored = score(batch, verdicts, groups, scorers, learned)
learned = update(learned, scored)                           # learning.py
advantages(scored)                                          # liftrl.train.credit
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress, islice
from typing import Any, TypeVar

from liftrl.rewards.checkers.gold import for_scorers
from liftrl.rewards.grading import Verifier, grade
from liftrl.rewards.parsing.tokens import Decoder
from liftrl.rewards.records import Verdict
from liftrl.rewards.scorers.protocol import Item, Peer, Policy
from liftrl.rewards.scorers.steps import step_ranges
from liftrl.rewards.scoring.groups import Groups
from liftrl.rewards.scoring.learning import Learned
from liftrl.rewards.scoring.scored import Evidence, Sampled, ScoredBatch, ScoredPass, ScoredRollout, change
from liftrl.rewards.scoring.scorer_set import ScorerSet
from liftrl.rewards.scoring.terms import reward_terms

_SECOND_PASS_SHARE = 0.5
Value = TypeVar("Value")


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
    sample: bool = False,
) -> ScoredBatch:
    """Compute the rewards of this rank's rollouts, and gather from all ranks what `update` needs.

    Without `by_step`, a trace is split into steps only if its score depends on them. `skip_models` skips critics and
    scorers that need the policy, and uses the `alignment` scorer instead of the judge. With `sample`, a critic whose
    weight is near 0 scores only a few groups.
    """
    graded = [_graded_passes(*pair) for pair in zip(batch, verdicts, strict=True)]
    unread = [[learned.unread(scorers, n) if sample else ()] * len(rows) for n, rows in enumerate(groups.rows)]
    checked = _checked(batch, graded, groups, scorers, policy, by_step, skip_models, groups.own_share(unread))
    evidence = groups.grouped([_evidence(passes, scorers) for passes in checked])
    # If a server fails on one rollout, drop that score for the whole group, or the others would gain by luck.
    failed = [[frozenset().union(*(row.failed for row in group))] * len(group) for group in evidence]
    evidence = [
        [replace(row, scores=_without(row.scores, names[0])) for row in group] if names[0] else group
        for group, names in zip(evidence, failed, strict=True)
    ]
    # A trace that a critic did not score counts as 1: a group's only right rollout has no reference, and must not be
    # penalised for that.
    presumed = dict.fromkeys(() if skip_models else scorers.critics, 1.0)

    config, weights, rollouts = scorers.config, learned.weights(scorers), []
    for each, own, passes, lost in zip(batch, verdicts, checked, groups.own_share(failed), strict=True):
        reward = None
        if passes[0].verdict.correct is not None:
            for n, one in enumerate(passes):
                paid = _without({**presumed, **one.scores}, lost)
                terms = reward_terms(config, one.parsed.trace, each.gold, one.verdict, paid, weights)
                scores, values = _without(one.scores, lost), _without(one.values, lost)
                passes[n] = replace(one, terms=terms, scores=scores, values=values)
            # Subtract the mean gain, so a second pass adds nothing on average and rambling to get one does not pay.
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
    unread: Sequence[Collection[str]],
) -> list[list[ScoredPass]]:
    """The passes with their scores and step values, where they have a verdict."""
    if not scorers.config.scored_names:
        return list(graded)
    by_step = by_step or scorers.needs_steps
    peers = _peers(graded, groups) if scorers.needs_group else [None] * len(batch)
    places, items = [], []
    for row, (each, passes, group) in enumerate(zip(batch, graded, peers, strict=True)):
        for n, one in enumerate(passes if passes[0].verdict.correct is not None else ()):
            trace = one.parsed.trace
            ranges = step_ranges(trace) if by_step else ()
            places.append((row, n))
            items.append(Item(trace, ranges, for_scorers(each.gold), each.row, one.parsed.turns, group))
    results = scorers.check(items, policy, skip_models, [unread[row] for row, _ in places])
    checked = [list(passes) for passes in graded]
    for i, ((row, n), item) in enumerate(zip(places, items, strict=True)):
        checked[row][n] = ScoredPass(
            graded[row][n].parsed,
            graded[row][n].verdict,
            scores={name: s for name, found in results.items() if (s := found[i].score) is not None},
            ranges=item.ranges,
            values={name: found[i].values for name, found in results.items()} if by_step else {},
            failed=frozenset(name for name, found in results.items() if found[i].failed),
            unproven=frozenset(name for name, found in results.items() if found[i].unproven),
        )
    return checked


def _peers(graded: Sequence[Sequence[ScoredPass]], groups: Groups) -> Sequence[tuple[Peer, ...] | None]:
    """For each rollout, the first passes of the others in its group."""
    grouped = groups.grouped([Peer(passes[0].parsed.trace, passes[0].verdict.correct) for passes in graded])
    return groups.own_share([[(*group[:n], *group[n + 1 :]) for n in range(len(group))] for group in grouped])


def _evidence(passes: Sequence[ScoredPass], scorers: ScorerSet) -> Evidence:
    first, failed = passes[0], frozenset().union(*(one.failed for one in passes))
    # A critic scores a trace with no steps without calling its server.
    asked = (name for name in scorers.servers if first.ranges or name not in scorers.critics)
    return Evidence(first.verdict.correct, first.scores, _gain(passes), failed, frozenset(first.scores.keys() & asked))


def _gain(passes: Sequence[ScoredPass]) -> int | None:
    return bool(passes[1].verdict.correct) - bool(passes[0].verdict.correct) if len(passes) > 1 else None


def _without(by_scorer: Mapping[str, Value], names: Collection[str]) -> dict[str, Value]:
    return {name: value for name, value in by_scorer.items() if name not in names}
