"""The reward function that a trainer calls."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import build_section, fit
from liftrl.rewards.checkers import check
from liftrl.rewards.judge import Judge
from liftrl.rewards.records import Gold, Tags, Text, Trace, Verdict
from liftrl.rewards.scorers.protocol import Policy
from liftrl.rewards.scoring.arguments import Attempted, read_arguments
from liftrl.rewards.scoring.config import RewardConfig
from liftrl.rewards.scoring.health import FirstSteps
from liftrl.rewards.scoring.learning import Evidence, Learned
from liftrl.rewards.scoring.logs import log_metrics, log_table
from liftrl.rewards.scoring.panel import ALIGNMENT, Panel
from liftrl.rewards.scoring.rollout import ROLLOUT_COLUMN, Pass, Rollout
from liftrl.rewards.scoring.scored import ScoredBatch, ScoredPass, ScoredRollout
from liftrl.rewards.scoring.second_looks import report_changes
from liftrl.rewards.scoring.state import store_state, stored_state
from liftrl.rewards.scoring.terms import reward_terms
from liftrl.rewards.scoring.trainer_view import TrainerView, calling_view, hand_over, is_bound

logger = logging.getLogger(__name__)
_SECOND_PASS_SHARE = 0.5


class LiftReward:
    """Pays for a right answer, for the behaviours that go with one, and for honest confidence.

        r = y · (1 + β · Σ w_b s_b) + w_calibration · (1 − (c − y)²)

    But for `judge` and `answer_column`, the options are those of a config's `reward:` section.

    Args:
        judge: A `Judge` to take knowledge alignment from, in place of `alignment`.
        answer_column: The column of the gold answer. By default `answer`, or `solution` where there is none.
        variant: `lift`, `outcome`, `brier`, `surface`, or one that you registered.
        alignment, references: What checks knowledge alignment: `equations`, or `references` with these options.
        scorers: More scorers to pay: a list of names, or a mapping from a name to a function or to options.
        weights: `online`, `paper`, the path of an `audit --json` file, or a mapping. Online weights learn only
            from a trainer's training batches.
        priors: Where online weights start. By default, at the paper's lift, or else at 0.
        paid: The behaviours in the sum.
        beta, calibration_weight: β and w_calibration.
        hedge_penalty: The most that repeated hedges can cost.
        partial_credit: The most that progress on a puzzle can earn a wrong answer.
        step_credit, confidence_rule, confidence_loss_weight: How `LiftGRPOTrainer` credits steps and confidence.
        tags: Your own marks for `thinking`, `answer` or `confidence`, as in `{"answer": ["[[", "]]"]}`. A trainer's
            hook and drift callback take them from here.

    Example:
        >>> LiftReward()(prompts=["2+2?"], completions=["<answer>4</answer><confidence>1</confidence>"], answer=["4"])
        [1.796]
    """

    def __init__(self, *, judge: Judge | None = None, answer_column: str | None = None, **options: Any) -> None:
        self.answer_column = fit(answer_column, str | None, "answer_column")
        self.config = config = build_section(RewardConfig, "reward", options)
        self.tags: Tags | None = config.tags
        self.__name__ = f"{config.variant}_reward"
        self._panel = panel = Panel(config, judge)
        self._learned = Learned.from_json({}, panel.priors)
        self.first_steps = FirstSteps(config, judged=panel.judge is not None)
        self._unreadable: set[str] = set()
        self._latest: list[ScoredRollout] = []

    @property
    def weights(self) -> dict[str, float]:
        """The weights that the next batch is scored with."""
        online = self.config.weights == "online"
        lifts = self._learned.lifts.items()
        return {name: lift.weight if online and name not in self._panel.fixed else lift.prior for name, lift in lifts}

    def __call__(
        self,
        prompts: Sequence[Text] | None = None,
        completions: Sequence[Text] = (),
        answer: Sequence[Any] | None = None,
        **columns: Any,
    ) -> list[float | None]:
        """One reward a completion. Where the gold answer cannot be read it is None, which TRL leaves out."""
        view, state = calling_view(columns), columns.get("trainer_state")
        if hasattr(state, "stateful_callbacks"):
            self.restore(state)
        # Only a trainer that has bound itself credits steps.
        batch, groups = self._score(self._read(prompts, completions, answer, columns, view), view, is_bound())
        hand_over(batch)
        if ROLLOUT_COLUMN in columns:
            report_changes([each.change() for each in batch.rollouts], view, columns.get("log_metric"))
        self._latest = batch.rollouts
        if log_metric := columns.get("log_metric"):
            log_metrics(log_metric, batch)
            if self._panel.judge:
                log_metric("lift/judge_dropped_rate", _unjudged(groups) / max(sum(map(len, groups)), 1))
        if log_extra := columns.get("log_extra"):
            log_table(log_extra, batch.rollouts, hooked=ROLLOUT_COLUMN in columns)
        if state is not None and (view is None or view.training):
            self.first_steps.see(batch.rollouts, view, state)
            self._learn(groups, state)
        return [scored.reward for scored in batch.rollouts]

    def score_batch(
        self,
        prompts: Sequence[Text] | None = None,
        completions: Sequence[Text] = (),
        answer: Sequence[Any] | None = None,
        **columns: Any,
    ) -> list[ScoredRollout]:
        """Each completion's `reward`, `terms`, `scores` and `steps`, with the current weights. It learns nothing.

        >>> (scored,) = LiftReward().score_batch(["6*7?"], ["<think>6*7=43.</think><answer>43</answer>"], answer=[42])
        >>> scored.reward, scored.steps[0].text, scored.steps[0].values
        (0.0, '6*7=43.', {'knowledge_alignment': 0.0})
        """
        batch, _ = self._score(self._read(prompts, completions, answer, columns, calling_view(columns)))
        hand_over(batch)
        return batch.rollouts

    def breakdowns(self, graded: Sequence[tuple[Trace, Verdict, Gold, Mapping[str, Any]]]) -> list[ScoredPass]:
        """The terms of traces that are graded already, each with its gold and its row. It asks no judge or policy."""
        passes = [(ScoredPass(Pass(trace), verdict), gold, row) for trace, verdict, gold, row in graded]
        checked, weights = self._panel.score(passes, unaided=True, by_step=False), self.weights
        return [self._paid(each, gold, weights) for each, (_, gold, _) in zip(checked, passes, strict=True)]

    def breakdown(self, trace: Trace, verdict: Verdict, gold: Gold) -> ScoredPass:
        """`breakdowns`, for one trace."""
        return self.breakdowns([(trace, verdict, gold, {})])[0]

    def latest_breakdowns(self) -> list[tuple[Rollout, ScoredPass, ScoredPass | None] | None]:
        """The passes, r1 and r2 of each completion in the last call. `score_batch` gives the same without a call."""
        return [None if each.reward is None else (each.rollout, each.first, each.second) for each in self._latest]

    def restore(self, trainer_state: Any) -> None:
        """Take up what a trainer's state holds: a checkpoint's weights, or the priors in a new run."""
        self._learned = Learned.from_json(stored_state(trainer_state, f"liftrl.{self.__name__}"), self._panel.priors)

    def _read(
        self,
        prompts: Sequence[Text] | None,
        completions: Sequence[Text],
        answer: Sequence[Any] | None,
        columns: Mapping[str, Any],
        view: TrainerView | None,
    ) -> list[Attempted]:
        return read_arguments(prompts, completions, answer, columns, view, self.tags, self.answer_column)

    def _score(
        self, batch: Sequence[Attempted], view: TrainerView | None = None, by_step: bool = True
    ) -> tuple[ScoredBatch, list[list[Evidence]]]:
        """This rank's rollouts scored, and what the groups of all ranks show."""
        policy = view.policy if view and self._panel.needs_policy else None
        checked = self._check(batch, policy, by_step)
        evidence, own = (view.gather if view else _alone)([self._evidence(passes) for passes in checked])
        keys: Sequence[Any] = (
            [index // view.group_size for index in range(len(evidence))]
            if view
            else [str(each.row.get("prompt", each.gold)) for each in batch]
        )
        # Paying only those of a group that the judge reached would favour them by luck.
        lost = {key for key, row in zip(keys, evidence, strict=True) if row.unjudged}
        groups: dict[Any, list[Evidence]] = {}
        for key, row in zip(keys, evidence, strict=True):
            groups.setdefault(key, []).append(replace(row, scores=_without_judge(row.scores)) if key in lost else row)

        weights, rollouts = self.weights, []
        for each, passes, key, row in zip(batch, checked, keys[own], evidence[own], strict=True):
            reward = None
            if row.correct is None:
                self._name_unreadable(each)
            else:
                kept = [replace(p, scores=_without_judge(p.scores)) for p in passes] if key in lost else passes
                passes = [self._paid(p, each.gold, weights) for p in kept]
                # Centred, so that earning a second try pays nothing on average and rambling is not learned.
                bonus = 0.0 if row.gain is None else _SECOND_PASS_SHARE * (row.gain - self._learned.mean_gain)
                reward = passes[0].total + bonus
            rollouts.append(ScoredRollout(each.rollout, each.gold, passes[0], next(iter(passes[1:]), None), reward))
        return ScoredBatch(rollouts, self.config, weights), list(groups.values())

    def _check(self, batch: Sequence[Attempted], policy: Policy | None, by_step: bool) -> list[list[ScoredPass]]:
        """Each rollout's passes with their verdicts and, where there is a verdict, their scores."""
        graded = [[ScoredPass(read, check(read.trace, each.gold)) for read in each.rollout.passes] for each in batch]
        asked = [
            (one, each.gold, each.row)
            for each, passes in zip(batch, graded, strict=True)
            for one in passes
            if passes[0].verdict.correct is not None
        ]
        scored = iter(self._panel.score(asked, policy, by_step=by_step))
        return [passes if passes[0].verdict.correct is None else [next(scored) for _ in passes] for passes in graded]

    def _evidence(self, passes: Sequence[ScoredPass]) -> Evidence:
        first, correct = passes[0], passes[0].verdict.correct
        gain = None if len(passes) == 1 or correct is None else bool(passes[1].verdict.correct) - correct
        unjudged = bool(self._panel.judge) and correct is not None and any(ALIGNMENT not in p.scores for p in passes)
        return Evidence(correct, first.scores, gain, unjudged)

    def _paid(self, checked: ScoredPass, gold: Gold, weights: Mapping[str, float]) -> ScoredPass:
        terms = reward_terms(self.config, checked.read.trace, gold, checked.verdict, checked.scores, weights)
        return ScoredPass(checked.read, checked.verdict, terms, checked.scores, checked.ranges, checked.values)

    def _learn(self, groups: Sequence[Sequence[Evidence]], trainer_state: Any) -> None:
        self._learned.update(groups)
        if (judge := self._panel.judge) and (dropped := _unjudged(groups)):
            logger.warning("The judge failed, so %d completions earn nothing for knowledge alignment.", dropped)
            if self._learned.outage > judge.config.max_outage_steps:
                raise InputError(
                    f"The judge at {judge.config.base_url} has failed for {self._learned.outage} batches in a row. "
                    "Bring it back and resume from the last checkpoint, or raise judge.max_outage_steps."
                )
        store_state(trainer_state, f"liftrl.{self.__name__}", self._learned.to_json())

    def _name_unreadable(self, attempted: Attempted) -> None:
        problem = repr(attempted.rollout.first.trace.prompt[:80])
        if problem not in self._unreadable:
            self._unreadable.add(problem)
            logger.warning("The gold answer %.80r cannot be read, so %s is not scored.", attempted.gold.answer, problem)


lift_reward = LiftReward()  # For `trl grpo --reward_funcs liftrl.rewards.lift_reward`.


def _alone(evidence: Sequence[Evidence]) -> tuple[list[Evidence], slice]:
    return list(evidence), slice(None)


def _without_judge(scores: Mapping[str, float]) -> dict[str, float]:
    return {name: score for name, score in scores.items() if name != ALIGNMENT}


def _unjudged(groups: Sequence[Sequence[Evidence]]) -> int:
    return sum(len(group) for group in groups if any(row.unjudged for row in group))
