"""What a reward adds to the trainer's metrics and to its completions table."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from liftrl.rewards.scoring.scored import ScoredBatch, ScoredRollout

LogMetric = Callable[[str, float], None]


def log_metrics(log: LogMetric, batch: ScoredBatch) -> None:
    for name, weight in batch.weights.items():
        log(f"lift/weight/{name}", weight)
    log("lift/timeouts", sum(each.verdict.timed_out for scored in batch.rollouts for each in scored.passes))
    log_changes(log, [scored.change for scored in batch.rollouts])
    figures: dict[str, list[float]] = defaultdict(list)
    for scored in batch.rollouts:
        figures["unreadable_gold_rate"].append(scored.correct is None)
        if scored.correct is None:
            continue
        figures["accuracy"].append(scored.correct)
        figures["confidence_rate"].append(scored.rollout.first.trace.confidence is not None)
        for kind, values in (("term", scored.terms), ("score", scored.scores)):
            for name, value in values.items():
                figures[f"{kind}/{name}"].append(value)
        for name, steps in scored.first.values.items():
            figures[f"checked_steps/{name}"].append(sum(value is not None for value in steps))
    for name, series in figures.items():
        log(f"lift/{name}", fmean(series))


def log_table(log: Callable[[str, list[Any]], None], batch: Sequence[ScoredRollout], hooked: bool) -> None:
    log("answer", [None if each.gold.answer is None else str(each.gold.answer) for each in batch])
    log("correct", [each.correct for each in batch])
    log("confidence", [each.rollout.first.trace.confidence for each in batch])
    for name in dict.fromkeys(name for each in batch for name in each.terms):
        log(f"term/{name}", [None if each.reward is None else each.terms.get(name, 0.0) for each in batch])
    if hooked:
        # TRL's completion column holds the cue and both passes, while `correct` above refers to the first pass only.
        log("first_pass", [each.rollout.first.trace.text for each in batch])
        log("second_pass_reward", [each.second.total if each.second and each.terms else None for each in batch])


def log_changes(log: LogMetric, changes: Sequence[int | None]) -> None:
    for sign in changes:
        if sign is not None:
            log("reconsider/wrong_to_right", float(sign > 0))
            log("reconsider/right_to_wrong", float(sign < 0))
