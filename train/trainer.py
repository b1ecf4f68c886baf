"""`GRPOTrainer` with credit by pass, by step and by token."""

import json
import random
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.migrations import migrate_credit
from liftrl.rewards.scoring.adapter import bound
from liftrl.rewards.scoring.config import RewardConfig
from liftrl.rewards.scoring.reward import LiftReward
from liftrl.rewards.scoring.scored import ScoredBatch, ScoredRollout
from liftrl.rewards.scoring.settings import refuse_frozen, refuse_sequence_ratios
from liftrl.rewards.scoring.state import store_state, stored_state
from liftrl.rewards.scoring.variants import WITHOUT_SCORES
from liftrl.train import calibration, wandb_run
from liftrl.train.credit import Advantage, Floats, advantages
from liftrl.train.reconsider.hook import Reconsider
from liftrl.train.spelling import Speller
from liftrl.train.trl_adapter.overrides import BridgedGRPOTrainer, Signal, profiler_inside
from liftrl.train.trl_adapter.wandb_callback import make_failures_harmless

_STATE = "liftrl.credit"
_RATIO_PER_WEIGHT = 20.0  # So that the default weights give the confidence 1.6 times the policy's gradient.
# In a group that is all wrong, nothing else stops the confidence loss from wearing the reasoning down until it rambles.
_UNFINISHED_COST = 0.1


class LiftGRPOTrainer(BridgedGRPOTrainer):
    """Takes `GRPOTrainer`'s arguments, and credits a `LiftReward` token by token.

    First-pass tokens get r1 − mean(r1 of the group), and second-pass tokens get r2 − r1, both without the calibration
    term. A checked step's tokens get its credit too, and the stated confidence is taught by a loss of its own. In a
    group that is all wrong, not finishing costs a little. Any other reward function is credited to all tokens, as in
    TRL.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        found = [index for index, func in enumerate(self.reward_funcs) if isinstance(func, LiftReward)]
        if len(found) > 1:
            raise InputError("reward_funcs holds more than one LiftReward. Keep one, and set its options.")
        self._lift_index = found[0] if found else None
        self._speller = Speller(self.view.codec)
        self.scored: ScoredBatch | None = None  # The latest batch.
        refuse_frozen(self)
        if found:
            refuse_sequence_ratios(self.args.importance_sampling_level)
        if isinstance(self.rollout_func, Reconsider):
            self.rollout_func.check_trainer(self.view)
        if "wandb" in self.args.report_to:
            with wandb_run.tolerated("look for a login"):
                wandb_run.go_offline_without_login()
            make_failures_harmless(self)

    def train(self, *args: Any, **kwargs: Any) -> Any:
        with profiler_inside(wandb_run.tolerated("take TRL's timings")):
            return super().train(*args, **kwargs)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        logged = len(self.state.log_history)
        try:
            super().log(logs, start_time)
        except Exception as error:
            # TRL writes its completions table last, to disk and to W&B, and the step's checkpoint is still to come.
            if len(self.state.log_history) == logged or not self.log_completions:
                raise
            warnings.warn(f"A training log could not be written in full ({error}). Training goes on.", stacklevel=2)

    def signals(
        self, call_rewards: Callable[[], torch.Tensor], completions: list[list[int]]
    ) -> tuple[torch.Tensor, list[Signal] | None]:
        if self._lift_index is None and self.is_in_train and not self.state.global_step:
            self.view.require_learning()  # A `LiftReward` runs this check itself.
        rewards_NF, index = self._score(call_rewards)
        if self.scored is None or index is None or self.args.multi_objective_aggregation != "sum_then_normalize":
            return rewards_NF, None
        config, balanced = self._rules(self.scored.config)
        batch = replace(self.scored, config=config)
        weights_F = self.reward_weights.double().numpy()
        others_NF = np.delete(rewards_NF.double().cpu().numpy() * weights_F, index, axis=1)
        others_N = np.where(np.isnan(others_NF).all(axis=1), np.nan, np.nansum(others_NF, axis=1))
        weight, rng = float(weights_F[index]), random.Random(f"{self.args.seed} {self.state.global_step}")
        taught = config.rule == "regression" and weight > 0 and config.calibration_weight > 0
        strength = taught * config.calibration_weight * config.confidence_loss_weight
        # Beside a heavier reward function, the confidence counts for as much less as the LiftReward does.
        self.balance.ratio = strength and _RATIO_PER_WEIGHT * strength * weight / float(np.abs(weights_F).max())
        if balanced:
            cost = _UNFINISHED_COST if taught and not self.args.mask_truncated_completions else 0.0
            self.balance.fixed, self.shared_weight = 0.0, calibration.SHARED_WEIGHT
        else:  # The run began under a release whose loss had a fixed weight, and goes on with that.
            self.balance.fixed, self.shared_weight, cost = weight * strength, 1.0, 0.0

        credited = advantages(batch, weight, others_N, self.args.scale_rewards, rng, cost)
        self._log_credit(batch.rollouts, credited)
        return rewards_NF, [
            Signal(
                advantage.tokens_T,
                _mean_advantage(scored, advantage.tokens_T),
                calibration.targets(scored, ids, self._speller) if strength else (),
            )
            for scored, ids, advantage in zip(batch.rollouts, completions, credited, strict=True)
        ]

    def _score(self, call_rewards: Callable[[], torch.Tensor]) -> tuple[torch.Tensor, int | None]:
        """Every function's rewards for all ranks, and which of them is the `LiftReward`. Its batch becomes `scored`."""
        index, self.scored = self._lift_index, None
        if index is None or type(reward := self.reward_funcs[index]).__call__ is not LiftReward.__call__:
            with bound(self.view) as batches:
                rewards_NF = call_rewards()
            return rewards_NF, self._find_wrapped(rewards_NF.double().cpu().numpy(), batches)

        def step(**arguments: Any) -> list[float | None]:
            self.reward_funcs[index] = reward
            scored: ScoredBatch = reward.step(arguments, self.view)
            self.scored = scored
            return scored.rewards

        # TRL keeps only the numbers that a reward function returns, so swap in `step` for one call to keep the batch.
        self.reward_funcs[index] = step
        try:
            with bound(self.view):
                return call_rewards(), index
        finally:
            self.reward_funcs[index] = reward

    def _find_wrapped(self, rewards_NF: Floats, batches: Sequence[ScoredBatch]) -> int | None:
        """The index of the function that returned a `LiftReward`'s rewards unchanged. The same on every rank."""
        view, size = self.view, len(rewards_NF) // self.view.ranks
        own_BF = rewards_NF[view.rank * size :][:size]
        matches: dict[int, ScoredBatch] = {}
        for batch in batches:
            returned_B = np.array(batch.rewards, dtype=np.float32)
            whole = len(batch.groups.keys) == len(rewards_NF)
            if whole and any(scored.rollout.first.ends for scored in batch.rollouts):
                matches |= {f: batch for f, given_B in enumerate(own_BF.T) if np.array_equal(given_B, returned_B, True)}
        needs_credit = any(batch.config.variant not in WITHOUT_SCORES for batch in batches)
        ranks, _ = view.gather([(needs_credit, set(matches))])
        if shared := set.intersection(*(columns for _, columns in ranks)):
            refuse_sequence_ratios(self.args.importance_sampling_level)
            self.scored = matches[min(shared)]
            return min(shared)
        if any(needed for needed, _ in ranks):
            raise InputError(
                "A reward function calls a LiftReward, but changes its rewards or withholds the trainer's keyword "
                "arguments, so there would be no credit by token and confidence would not be taught. Put the "
                "LiftReward itself in reward_funcs, with your additions as a function beside it, and scale it with "
                "reward_weights. To decide what is right yourself, give it your function as correctness=."
            )
        return None

    def _rules(self, config: RewardConfig) -> tuple[RewardConfig, bool]:
        """What the run started with, and so keeps on a resume.

        That is `config` with its `confidence_rule` and `step_credit`, and whether the confidence loss is balanced.
        """
        if config.variant in WITHOUT_SCORES:
            return config, True
        asked = {"confidence_rule": config.rule, "step_credit": config.step_credit}
        stored = stored_state(self.state, _STATE)
        stored = migrate_credit(stored) if stored or self.state.global_step else {**asked, "balanced": True}
        rules: dict[str, Any] = {name: stored[name] for name in asked}
        if self.view.training:
            store_state(self.state, _STATE, {**rules, "balanced": stored["balanced"]})
        if rules != asked:
            began = " and ".join(f"{name}={value!r}" for name, value in rules.items())
            warnings.warn(f"This run began with {began}, and keeps them. A new run takes the reward's.", stacklevel=2)
        return replace(config, **rules), stored["balanced"]

    def _log_credit(self, batch: Sequence[ScoredRollout], credited: Sequence[Advantage]) -> None:
        """The parts of each completion's credit, as columns of the completions table."""
        if not self.log_completions:
            return
        rows = [
            {
                "first_pass": each.unit * each.passes[0].task if each.passes else None,
                "second_pass": each.unit * each.passes[1].task if len(each.passes) > 1 else None,
                "steps": json.dumps(
                    [
                        {"pass": number, "text": step.text, "values": step.values, "credit": each.unit * amount}
                        for number, (one, credit) in enumerate(zip(scored.passes, each.passes, strict=False), 1)
                        for step, amount in zip(one.steps, credit.steps.tolist(), strict=True)
                    ]
                ),
            }
            for scored, each in zip(batch, credited, strict=True)
        ]
        for name in rows[0]:
            self.view.log_column(f"credit/{name}", [row[name] for row in rows])


def _mean_advantage(scored: ScoredRollout, advantages_T: Floats) -> float:
    """The mean advantage over the tokens that the model wrote."""
    own = [advantages_T[slice(*turn.tokens)] for one in scored.rollout.passes for turn in one.turns if turn.own]
    return float(np.concatenate(own).mean()) if own else 0.0
