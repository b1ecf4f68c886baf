"""The reward function that a trainer calls."""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import build_section, fit
from liftrl.rewards.grading import ENVIRONMENT, Verifier
from liftrl.rewards.judge import Judge
from liftrl.rewards.records import Tags, Text
from liftrl.rewards.scoring.adapter import calling_view, find_stock_trainer, send_to_trainer
from liftrl.rewards.scoring.arguments import read_arguments
from liftrl.rewards.scoring.config import RewardConfig
from liftrl.rewards.scoring.health import FirstSteps
from liftrl.rewards.scoring.learning import Learned, update
from liftrl.rewards.scoring.logs import log_metrics, log_table
from liftrl.rewards.scoring.rollout import ROLLOUT_COLUMN
from liftrl.rewards.scoring.score import grade_rollouts, score
from liftrl.rewards.scoring.scored import ScoredBatch, ScoredRollout
from liftrl.rewards.scoring.scorer_set import ScorerSet
from liftrl.rewards.scoring.settings import scaling_fault
from liftrl.rewards.scoring.state import send_changes, store_state, stored_state
from liftrl.rewards.scoring.trainer_view import TrainerView
from liftrl.rewards.scoring.variants import WITHOUT_SCORES

logger = logging.getLogger(__name__)
_PASSED_ON = ("trainer_state", "log_metric", "log_extra")
_CALLS_OF_A_RUN = 8  # After this many calls, assume a training run rather than someone trying the reward out.


class LiftReward:
    """Pays for a right answer, for the behaviours that go with one, and for honest confidence.

        r = y · (1 + β · Σ w_b s_b) + w_calibration · (1 − (c − y)²)

    Here y is 1 for a right answer, c is the stated confidence, and s_b and w_b are a behaviour's score and weight.
    Apart from `judge` and `answer_column`, the options are the keys of a config's `reward:` section.

    Args:
        judge: In Python only. A `Judge` to take knowledge alignment from, in place of `alignment`.
        answer_column: In Python only. The gold answer's column. By default `answer`, or `solution` where there is none.
        variant: `lift`, `outcome`, `brier`, `surface`, or one that you registered.
        correctness: What says whether an attempt is right: any TRL reward function with values from 0 to 1,
            `environment` for the environment's `get_reward`, or `answer`. By default the gold answer.
        right_at: The value of `correctness` from which an attempt counts as right.
        alignment: The scorer of knowledge alignment: `equations`, `critic` or `references`.
        critic, references: That scorer's options.
        scorers: More scorers to pay: a list of names, or a mapping from a name to a function or to options.
        weights: `online` learns them from a trainer's batches. Fixed ones are `paper`, the path of an `audit --json`
            file, or a mapping from names to lifts.
        priors: A mapping from names to the values at which their online weights start. By default 0.
        paid: The behaviours in the sum. Bare hedging is refused.
        beta: β, the size of the process terms. In a config, a bare `beta` is TRL's KL coefficient and not this.
        calibration_weight: w_calibration, the paper's lift. It is never learned. With `hedge_penalty` and
            `partial_credit` it may add up to 1 at most, or a wrong answer could outrank a right one.
        hedge_penalty: The most that repeated hedges cost, reached at five. The first is free.
        partial_credit: The most that progress on a Rush Hour puzzle earns a wrong answer.
        step_credit: Whether `LiftGRPOTrainer` credits each checked step. `shuffled` mixes the credits within a group,
            as a control.
        confidence_rule: How `LiftGRPOTrainer` teaches confidence: `regression`, `sampled` or `dcpo`. By default
            `regression`, and `sampled` for a variant of your own.
        confidence_loss_weight: The strength of the `regression` loss. The default gives it 1.6 times the policy's
            gradient.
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
        self.scorers = ScorerSet(config, judge)
        self.learned = Learned.from_json({}, self.scorers)
        self.first_steps = FirstSteps(config, self.scorers.judge is not None, critics=tuple(self.scorers.critics))
        self.samples_groups = True  # Whether a critic with next to no weight reads only a sample of the groups.
        self._verifier = Verifier.of(config.correctness, config.right_at)
        self._stateless_calls = 0
        self._said: set[str] = set()

    @property
    def weights(self) -> dict[str, float]:
        """The weights that the next batch is scored with."""
        return self.learned.weights(self.scorers)

    def __call__(
        self,
        prompts: Sequence[Text] | None = None,
        completions: Sequence[Text] = (),
        answer: Sequence[Any] | None = None,
        **columns: Any,
    ) -> list[float | None]:
        """One reward per completion, or None if it cannot be graded. TRL ignores None."""
        arguments = {"prompts": prompts, "completions": completions, "answer": answer, **columns}
        view = calling_view(columns, needs_credit=self.config.variant not in WITHOUT_SCORES)
        if view is None and (trainer := find_stock_trainer()) and trainer.model.training:
            # A user's wrapper dropped the trainer's kwargs. Still check the trainer's settings and use its state.
            self.check_trainer(getattr(trainer, "view", None) or TrainerView(trainer))
            arguments["trainer_state"] = trainer.state
        elif view is None and columns.get("trainer_state") is None:
            self._note_stateless_call()
        scored = self.step(arguments, view)
        send_to_trainer(scored)
        return scored.rewards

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
        arguments = {"prompts": prompts, "completions": completions, "answer": answer, **columns}
        scored = self.scored(arguments, calling_view(columns), standalone=True)
        send_to_trainer(scored)
        return scored.rollouts

    def step(self, arguments: Mapping[str, Any], view: TrainerView | None) -> ScoredBatch:
        """Grade, score and log a batch, given as TRL's keyword arguments. In training, learn from it."""
        state = arguments.get("trainer_state")
        if hasattr(state, "stateful_callbacks"):
            self.restore(state)
        if view and view.training:
            self.check_trainer(view)
        # Only `LiftGRPOTrainer` credits steps.
        scored = self.scored(arguments, view, by_step=bool(view and view.credits_tokens))
        if view and not view.credits_tokens and view.weight_of(self):
            _refuse_partial_values(scored)
        for name, server in self.scorers.servers.items():
            if dropped := scored.dropped(name):
                cause = server.last_error or f"The {server.config.role} failed in another process."
                logger.warning("%s So %d completions earn nothing for %s.", cause, dropped, name.replace("_", " "))
        if log_metric := arguments.get("log_metric"):
            log_metrics(log_metric, scored)
            for name, server in self.scorers.servers.items():
                log_metric(
                    f"lift/{server.config.role}_dropped_rate", scored.dropped(name) / max(len(scored.groups.keys), 1)
                )
        if log_extra := arguments.get("log_extra"):
            log_table(log_extra, scored.rollouts, hooked=ROLLOUT_COLUMN in arguments)
        if state is not None and (view is None or view.training):
            self.first_steps.see(scored, state, speaks=view is None or view.rank == 0)
            self.learned = update(self.learned, scored)
            self._watch_servers(scored)
            store_state(state, f"liftrl.{self.__name__}", self.learned.to_json())
            if ROLLOUT_COLUMN in arguments:
                send_changes(state, scored.groups.gather([each.change for each in scored.rollouts]))
        return scored

    def scored(
        self,
        arguments: Mapping[str, Any],
        view: TrainerView | None,
        by_step: bool = True,
        standalone: bool = False,
    ) -> ScoredBatch:
        """Grade and score a batch. A `standalone` batch is grouped by prompt, and uses no other rank and no policy."""
        filled = [name for name in (self.answer_column, "answer", "solution") if name and _filled(arguments.get(name))]
        verifier = self.verifier(view, filled)
        batch, groups = read_arguments(arguments, view, self.tags, self.answer_column, verifier is None, standalone)
        passed_on = {name: arguments[name] for name in _PASSED_ON if arguments.get(name) is not None}
        decoder, loop = (view.codec, view.loop) if view and verifier else (None, None)
        verdicts = grade_rollouts(batch, verifier, decoder, loop=loop, **passed_on)
        if view and verifier and not standalone:
            view.note_correctness(verifier.name, verifier.right_at)
            if verifier.name == ENVIRONMENT:
                view.stand_in_for_environment([own[-1].value for own in verdicts], paid=bool(view.weight_of(self)))
        sample = self.samples_groups and not standalone
        policy = view.policy if view and not standalone and self.scorers.needs_policy else None
        scored = score(batch, verdicts, groups, self.scorers, self.learned, policy, by_step=by_step, sample=sample)
        for each in () if verifier else scored.rollouts:
            if each.correct is None:
                gold, problem = repr(each.gold.answer)[:80], each.rollout.first.trace.prompt[:80]
                self._warn_once(f"The gold answer {gold} cannot be read, so {problem!r} is not scored.")
        return scored

    def verifier(self, view: TrainerView | None, columns: Collection[str]) -> Verifier | None:
        """The verifier for this trainer and these data set columns. None means comparing with the gold answer."""
        if self.config.correctness is not None or not (view and view.environment_grades):
            return self._verifier
        if {self.answer_column, "answer", "solution"}.isdisjoint(columns):
            return Verifier.of(ENVIRONMENT, self.config.right_at)
        raise InputError(
            "The environment has a get_reward and the problems have gold answers, and the two may disagree. Say which "
            'decides whether an episode is right: LiftReward(correctness="environment") or correctness="answer".'
        )

    def check_trainer(self, view: TrainerView) -> None:
        """Raise on trainer settings that would distort the reward. A run that has already started only warns."""
        args, begun = view.args, bool(view.state.global_step)
        fault = scaling_fault(self.config, args.scale_rewards, args.multi_objective_aggregation, view.credits_tokens)
        if fault and view.weight_of(self):
            if not begun:
                raise InputError(fault)
            self._warn_once(f"This run goes on as it began, but {fault}")
        if not begun:
            view.require_learning()

    def restore(self, trainer_state: Any) -> None:
        """Load the online weights from the trainer's state: a checkpoint's, or the priors in a new run."""
        self.learned = Learned.from_json(stored_state(trainer_state, f"liftrl.{self.__name__}"), self.scorers)

    def _watch_servers(self, scored: ScoredBatch) -> None:
        for name, server in self.scorers.servers.items():
            role, outage = server.config.role, self.learned.outage
            if scored.dropped(name) and outage > server.config.max_outage_steps:
                raise InputError(
                    f"The {role} at {server.config.base_url} has failed for {outage} batches in a row. "
                    f"Bring it back and resume from the last checkpoint, or raise {role}.max_outage_steps."
                )

    def _note_stateless_call(self) -> None:
        self._stateless_calls += 1
        idle = [name for name, weight in self.weights.items() if not weight]
        if idle and self.config.weights == "online" and self._stateless_calls == _CALLS_OF_A_RUN:
            logger.warning(
                "The reward is given no trainer_state, so its online weights stay at 0 and %s is never paid. Set "
                'weights="paper", or give weights or priors of your own.',
                ", ".join(idle),
            )

    def _warn_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            logger.warning("%s", text)


lift_reward = LiftReward()  # For `trl grpo --reward_funcs liftrl.rewards.lift_reward`.


def _filled(column: Any) -> bool:
    return column is not None and (not isinstance(column, list) or any(cell is not None for cell in column))


def _refuse_partial_values(scored: ScoredBatch) -> None:
    """With one reward for all tokens, calibration could rank a confident 0.75 outcome above an unsure 1."""
    passes = [one for each in scored.rollouts for one in each.passes]
    partial = next((one.verdict.outcome for one in passes if 0 < one.verdict.outcome < 1), None)
    if partial is not None and any(one.calibration or one.terms.get("brier") for one in passes):
        raise InputError(
            f"The correctness function returned {partial:g}. The stock GRPOTrainer pays calibration on every token, so "
            "a partly right answer could outrank a right one by its confidence. Train with "
            "liftrl.train.LiftGRPOTrainer, or return only 0 and 1."
        )
