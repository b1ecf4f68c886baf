"""The confidence loss keeps its strength beside the policy's gradient."""

import json
import random
import string
from types import SimpleNamespace

import pytest
import torch
from datasets import Dataset
from gradients import Gradients
from scripted import PROBLEM, attempt, scripted
from tiny import tiny_args, tiny_trainer

from liftrl.rewards import LiftReward
from liftrl.train import LiftGRPOTrainer
from liftrl.train.balance import Balance, squared_gradient
from liftrl.train.lab.model import lab_model, lab_tokenizer

RATIO = 20 * 0.1 * 0.796


def new_state():
    return SimpleNamespace(stateful_callbacks={})


@pytest.mark.parametrize("seed", range(5))
def test_the_measure_is_autograds_gradient_at_the_listed_logits(seed):
    torch.manual_seed(seed)
    logits = torch.randn(3, 4, 9, requires_grad=True)
    real = torch.rand(3, 4, 5) < 0.7
    logprobs = logits.log_softmax(-1)[..., :5].masked_fill(~real, 0)
    loss = (torch.randn(3, 4, 5) * logprobs.exp() * real).sum()
    measured = squared_gradient(loss, logprobs, real)
    loss.backward()
    assert measured == pytest.approx(logits.grad[..., :5][real].square().sum().item(), rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_ratio_holds_through_noise_ties_and_a_change_of_scale(seed):
    rng, balance, state = random.Random(seed), Balance(0.8), new_state()
    for scale in (1e-9, 1e3):
        for _ in range(100):
            policy = scale * rng.uniform(0.2, 2) * (rng.random() < 0.7)
            balance.factor(state, policy, rng.uniform(0.5, 1.5), 100)
            balance.end_step(state)
        balance.factor(state, scale, 1.0, 100)
        ratio = balance.end_step(state)
        assert ratio == pytest.approx(0.8, rel=0.2)


@pytest.mark.parametrize("policy", [0.0, float("inf"), float("nan")])
def test_steps_with_no_usable_policy_gradient_leave_the_factor_as_it_was(policy):
    balance, state = Balance(0.5), new_state()
    assert balance.factor(state, policy, 1.0, 100) == 0.5 / 100
    assert balance.end_step(state) is None
    assert balance.factor(state, 4.0, 1.0, 100) == balance.end_step(state) * 2 == 1.0
    for _ in range(200):
        assert balance.factor(state, policy, 1.0, 100) == 1.0
        balance.end_step(state)


def test_after_the_first_step_a_batchs_own_verdicts_cannot_move_its_factor():
    state = new_state()
    first = Balance(1.0)
    first.factor(state, 9.0, 1.0, 10)
    first.end_step(state)
    assert Balance(1.0).factor(state, 100.0, 0.1, 10) == Balance(1.0).factor(state, 0.1, 100.0, 10) == 3.0


def ratio_in_the_weights(folder, tokens, loss_type, **reward):
    """The model is untrained, so random letters are as likely as anything that it would sample."""
    rng = random.Random(0)
    thinking = ["".join(rng.choices(string.ascii_letters + string.digits, k=tokens)) for _ in range(8)]
    hook = scripted([(attempt(89 - n % 2, n / 10, text), None) for n, text in enumerate(thinking)])
    args = {"loss_type": loss_type, "max_completion_length": 900, "max_grad_norm": 0, "max_steps": 1}

    def gradient(**options):
        torch.manual_seed(0)
        LiftGRPOTrainer(
            lab_model(tokenizer := lab_tokenizer(), layers=1),
            reward_funcs=LiftReward(**options),
            rollout_func=hook,
            args=tiny_args(folder, num_generations=8, **args),
            train_dataset=Dataset.from_list([PROBLEM]),
            processing_class=tokenizer,
            callbacks=[seen := Gradients()],
        ).train()
        return seen.flat

    policy, both = gradient(confidence_loss_weight=0), gradient(**reward)
    return float((both - policy).norm() / policy.norm())


@pytest.mark.slow
def test_the_ratio_in_the_weights_depends_on_neither_length_nor_loss_type(tmp_path):
    cases = [(16, "dapo"), (16, "luspo"), (16, "dr_grpo"), (800, "dapo"), (800, "luspo"), (800, "grpo")]
    ratios = [ratio_in_the_weights(tmp_path, *case) for case in cases]
    assert 0 < max(ratios) < 2 * min(ratios)
    assert ratio_in_the_weights(tmp_path, *cases[0], confidence_loss_weight=0.3) == pytest.approx(3 * ratios[0], 1e-3)


def run(folder, script, checkpoint=None, **args):
    args = {"max_steps": 3, "per_device_train_batch_size": 4, "save_strategy": "steps", "save_steps": 1, **args}
    trainer = tiny_trainer(
        folder, LiftGRPOTrainer, {"logging_steps": 1, **args}, [PROBLEM], rollout_func=scripted(script)
    )
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    return [log for log in trainer.state.log_history if "loss" in log]


MIXED = [(attempt(89 - n % 2, 0.2 * n + 0.1), None) for n in range(4)]


def test_the_ratio_is_logged_and_a_resumed_run_goes_on_with_the_same_factor(tmp_path):
    whole = run(tmp_path / "whole", MIXED)
    assert whole[0]["confidence/gradient_ratio"] == pytest.approx(RATIO)
    resumed = run(tmp_path / "resumed", MIXED, tmp_path / "whole/checkpoint-2")
    assert resumed[-1]["confidence/loss_factor"] == whole[-1]["confidence/loss_factor"]


def test_a_checkpoint_from_before_the_balance_keeps_its_fixed_weight(tmp_path):
    run(tmp_path / "old", MIXED, max_steps=1)
    path = tmp_path / "old/checkpoint-1/trainer_state.json"
    state = json.loads(path.read_text())
    del state["stateful_callbacks"]["liftrl.balance"], state["stateful_callbacks"]["liftrl.credit"]["balanced"]
    path.write_text(json.dumps(state))
    logs = run(tmp_path / "resumed", MIXED, path.parent)
    assert [log["confidence/loss_factor"] for log in logs[1:]] == pytest.approx([0.1 * 0.796] * 2)


def test_rounding_errors_and_the_kl_term_in_tied_groups_do_not_fade_the_loss(tmp_path):
    tied = [(attempt(89, 0.2 * n + 0.1, "I am not sure. "), None) for n in range(3)]
    logs = run(tmp_path, tied, per_device_train_batch_size=3, num_generations=3, beta=0.1)
    assert len({log["confidence/loss_factor"] for log in logs}) == 1 and logs[0]["confidence/loss_factor"] > 1e-3
    assert not any("confidence/gradient_ratio" in log for log in logs)


@pytest.mark.parametrize(("weights", "share"), [([0.1, 1.0], 0.1), ([2.0, 1.0], 1.0)])
def test_beside_a_heavier_reward_the_confidence_counts_for_less(tmp_path, weights, share):
    functions = [LiftReward(), lambda completions, **_: [0.0, 1.0, 0.0, 0.0]]
    args = {"max_steps": 1, "per_device_train_batch_size": 4, "reward_weights": weights}
    trainer = tiny_trainer(
        tmp_path, LiftGRPOTrainer, args, [PROBLEM], rollout_func=scripted(MIXED), reward_funcs=functions
    )
    trainer.train()
    assert trainer.state.log_history[0]["confidence/gradient_ratio"] == pytest.approx(share * RATIO)
