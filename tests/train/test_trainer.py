"""The gradient of the real trainer's loss, against one built by hand from the formulas."""

import json
import re

import pyarrow.parquet as pq
import pytest
import torch
from datasets import Dataset
from gradients import SCRIPT, trained_gradient
from scripted import CUE, END, PROBLEM, attempt, scripted
from tiny import tiny_args, tiny_model_dir, tiny_trainer
from transformers import AutoModelForCausalLM
from trl import GRPOTrainer

from liftrl.rewards import InputError, LiftReward
from liftrl.train import LiftGRPOTrainer

Y = [1, 0, 0, 1]
CALIBRATION = [0.796 * score for score in (0.99, 0.51, 0.96, 0)]


def hand_gradient(tokenizer, rows):
    """Each row is a list of (text, advantage); an advantage of None is a cue, which is no part of the loss."""
    model, total, counted = AutoModelForCausalLM.from_pretrained(tiny_model_dir()), 0, 0
    prompt = tokenizer.encode(PROBLEM["prompt"])
    for row in rows:
        tokens = [(token, advantage) for text, advantage in row for token in tokenizer.encode(text)]
        ids = [token for token, _ in tokens]
        logprobs = model(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
        total -= (logprobs[range(len(ids)), ids] * torch.tensor([advantage or 0.0 for _, advantage in tokens])).sum()
        counted += sum(advantage is not None for _, advantage in tokens)
    (total / counted).backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def spans(text, task, calibration, stating, extra=0.0):
    parts = re.fullmatch(r"(.*)(<confidence>)([\d.]+)(.*)", text, re.S)
    if parts is None:
        return [(text.removesuffix(END), task + extra), (END, task + stating + extra)]
    return [
        (part, each + extra)
        for part, each in zip(parts.groups(), (task, task + stating, calibration, task), strict=True)
    ]


def credited_rows(weight=1.0, extras=(0, 0, 0, 0)):
    mean = sum(CALIBRATION) / 4
    rows = [
        spans(
            f"<think>{first}", weight * (y - 0.5), weight * (paid - mean), weight * 0.796 * (bool(paid) - 0.75), extra
        )
        for (first, _), y, paid, extra in zip(SCRIPT, Y, CALIBRATION, extras, strict=True)
    ]
    rows[1] += [(CUE, None), *spans(SCRIPT[1][1], weight, weight * (0.796 * 0.84 - CALIBRATION[1]), 0, extras[1])]
    return rows


@pytest.mark.slow
@pytest.mark.parametrize("micro_batch", [4, 2, 1])
def test_each_span_gets_its_own_credit_and_the_cue_none(tmp_path, micro_batch):
    args = {"per_device_train_batch_size": micro_batch, "gradient_accumulation_steps": 4 // micro_batch}
    tokenizer, gradient = trained_gradient(tmp_path, LiftGRPOTrainer, args)
    torch.testing.assert_close(gradient, hand_gradient(tokenizer, credited_rows()), atol=1e-5, rtol=1e-3)


def test_other_rewards_and_reward_weights_are_kept(tmp_path):
    def bonus(completions, **_):
        return [4.0, 0.0, 0.0, 0.0]

    args = {"reward_weights": [0.25, 2.0]}
    tokenizer, gradient = trained_gradient(
        tmp_path, LiftGRPOTrainer, args, reward_funcs=[bonus, LiftReward(confidence_rule="sampled")]
    )
    expected = hand_gradient(tokenizer, credited_rows(2.0, (0.75, -0.25, -0.25, -0.25)))
    torch.testing.assert_close(gradient, expected, atol=1e-5, rtol=1e-3)


def test_the_stock_trainer_gets_the_plain_sum_and_the_cue_none(tmp_path):
    tokenizer, gradient = trained_gradient(tmp_path, GRPOTrainer)
    rewards = [y + calibration + 0.5 * gain for y, calibration, gain in zip(Y, CALIBRATION, (0, 1, 0, 0), strict=True)]
    rows = [
        [(f"<think>{first}", reward - sum(rewards) / 4)] for (first, _), reward in zip(SCRIPT, rewards, strict=True)
    ]
    rows[1] += [(CUE, None), (SCRIPT[1][1], rows[1][0][1])]
    torch.testing.assert_close(gradient, hand_gradient(tokenizer, rows), atol=1e-5, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("scaling", ["none", "group", "batch"])
def test_with_no_second_pass_and_no_calibration_term_the_subclass_is_the_stock_trainer(tmp_path, scaling):
    hook = scripted([(first, None) for first, _ in SCRIPT])
    stock, ours = (
        trained_gradient(
            tmp_path, kind, {"scale_rewards": scaling}, reward_funcs=LiftReward(variant="brier"), rollout_func=hook
        )[1]
        for kind in (GRPOTrainer, LiftGRPOTrainer)
    )
    assert stock.abs().max() > 0
    torch.testing.assert_close(ours, stock, atol=1e-5, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("scaling", ["group", "batch"])
def test_a_tied_group_is_divided_by_the_deviation_of_a_group_with_one_right_answer(tmp_path, scaling):
    script = [(attempt(1, 0.9), attempt(1, 0.3))] + [(attempt(1, 0.9), None)] * 3
    plain, scaled = (
        trained_gradient(tmp_path, LiftGRPOTrainer, {"scale_rewards": kind}, rollout_func=scripted(script))[1]
        for kind in ("none", scaling)
    )
    torch.testing.assert_close(scaled, plain / (torch.tensor([1.0, 0, 0, 0]).std() + 1e-4), atol=1e-5, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "args", "options"),
    [
        (GRPOTrainer, {"scale_rewards": "group"}, {}),
        (GRPOTrainer, {"scale_rewards": "batch"}, {"variant": "surface"}),
        (GRPOTrainer, {"scale_rewards": True}, {"variant": "outcome", "hedge_penalty": 0.01}),
        (LiftGRPOTrainer, {"multi_objective_aggregation": "normalize_then_sum"}, {}),
    ],
)
def test_scaling_that_would_blow_up_a_small_term_is_refused(tmp_path, kind, args, options):
    with pytest.raises(InputError, match='scale_rewards="none"'):
        trained_gradient(tmp_path, kind, args, reward_funcs=LiftReward(**options))


def test_a_frozen_adapter_is_refused(tmp_path):
    from peft import LoraConfig, PeftModel, get_peft_model

    def base():
        return AutoModelForCausalLM.from_pretrained(tiny_model_dir())

    get_peft_model(base(), LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj"])).save_pretrained(tmp_path)
    for kind in (GRPOTrainer, LiftGRPOTrainer):
        with pytest.raises(InputError, match="is_trainable=True"):
            model, args = PeftModel.from_pretrained(base(), tmp_path), tiny_args(tmp_path, beta=0.04)
            kind(model, reward_funcs=LiftReward(), args=args, train_dataset=Dataset.from_list([PROBLEM] * 2)).train()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [GRPOTrainer, LiftGRPOTrainer])
def test_bfloat16_weights_are_refused_where_their_updates_would_be_rounded_away(tmp_path, kind):
    args = {"model_init_kwargs": {"dtype": "bfloat16"}, "learning_rate": 1e-6}
    with pytest.raises(InputError, match=r"moves only \d% of them"):
        trained_gradient(tmp_path, kind, args)
    assert trained_gradient(tmp_path, kind, {**args, "learning_rate": 1e-2})[1].any()


def test_sequence_level_ratios_are_refused_because_they_average_the_credit(tmp_path):
    with pytest.raises(InputError, match="undoes credit by token"):
        tiny_trainer(tmp_path, LiftGRPOTrainer, {"importance_sampling_level": "sequence"})


@pytest.mark.slow
def test_the_confidence_loss_is_the_same_in_micro_batches_and_with_short_rows_apart(tmp_path, monkeypatch):
    monkeypatch.setattr("liftrl.train.calibration.SHARED_WEIGHT", 1.0)  # That mean is a micro-batch's own.
    second_step = {"max_steps": 2, "learning_rate": 0.0}  # The first step finds its balance as it goes.
    whole, parts = (
        trained_gradient(
            tmp_path,
            LiftGRPOTrainer,
            {"per_device_train_batch_size": size, "gradient_accumulation_steps": 4 // size, **second_step},
            reward_funcs=LiftReward(confidence_loss_weight=1),
        )[1]
        for size in (4, 1)
    )
    without = trained_gradient(tmp_path, LiftGRPOTrainer, reward_funcs=LiftReward(confidence_loss_weight=0))[1]
    torch.testing.assert_close(whole, parts, atol=1e-4, rtol=1e-3)
    assert (whole - without).norm() > 0.1 * without.norm()


@pytest.mark.slow
@pytest.mark.parametrize("lora", [False, True])
def test_both_passes_learn_their_own_verdicts_from_the_same_problem(tmp_path, lora):
    from peft import LoraConfig

    def script(step):
        stated = [(step + row) % 10 / 10 for row in range(4)]
        return [(attempt(89, c), None) if row % 2 else (attempt(1, c), attempt(77, c)) for row, c in enumerate(stated)]

    trainer = tiny_trainer(
        tmp_path,
        LiftGRPOTrainer,
        {"max_steps": 40, "per_device_train_batch_size": 4, "learning_rate": 1e-2 if lora else 3e-3},
        [PROBLEM],
        rollout_func=lambda prompts, trainer: scripted(script(trainer.state.global_step))(prompts, trainer),
        peft_config=LoraConfig(r=16, lora_alpha=32, target_modules="all-linear") if lora else None,
    )
    trainer.train()
    tokenizer = trainer.processing_class

    def mean_confidence(text):
        ids = tokenizer.encode(f"{PROBLEM['prompt']}<think>{text.removesuffix(END)} <confidence>0.")
        logits = trainer.model(torch.tensor([ids])).logits[0, -1, tokenizer.encode("0123456789")].detach()
        return float(logits.softmax(0) @ torch.arange(10.0)) / 10

    assert mean_confidence(attempt(89)) > 0.7
    assert mean_confidence(attempt(1)) < 0.3
    assert mean_confidence(attempt(1, 0.5) + CUE + attempt(77)) < 0.3


def test_a_truncated_completion_that_is_masked_teaches_no_confidence(tmp_path):
    hook = scripted([(attempt(89, 0.1).removesuffix(END), None)] * 4)
    args = {"mask_truncated_completions": True}
    assert not trained_gradient(tmp_path, LiftGRPOTrainer, args, rollout_func=hook, reward_funcs=LiftReward())[1].any()


@pytest.mark.parametrize(("cut_off", "masked", "cost"), [(1, False, 0.1), (2, False, 0.0), (1, True, 0.0)])
def test_running_out_of_tokens_costs_a_little_only_where_most_of_the_group_finishes(tmp_path, cut_off, masked, cost):
    rambling, finished, share = "1+1=3. 3+1=5. ", attempt(1, 0.2), cut_off / 4
    tokenizer, gradient = trained_gradient(
        tmp_path,
        LiftGRPOTrainer,
        {"mask_truncated_completions": masked},
        rollout_func=scripted([(rambling, None)] * cut_off + [(finished, None)] * (4 - cut_off)),
        reward_funcs=LiftReward(confidence_loss_weight=0, beta=0),
    )
    rows = [[(f"<think>{rambling}", None if masked else cost * (share - 1))]] * cut_off
    rows += [spans(f"<think>{finished}", cost * share, 0.0, 0.796 * share)] * (4 - cut_off)
    torch.testing.assert_close(gradient, hand_gradient(tokenizer, rows), atol=1e-5, rtol=1e-3)


def test_a_wrapped_reward_keeps_its_credit(tmp_path):
    reward = LiftReward()

    def wrapped(**arguments):
        return reward(**arguments)

    plain, ours = (trained_gradient(tmp_path, LiftGRPOTrainer, reward_funcs=each)[1] for each in (reward, wrapped))
    torch.testing.assert_close(ours, plain)


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        lambda reward, **arguments: [2 * value for value in reward(**arguments)],
        lambda reward, completions, answer, **_: reward(completions=completions, answer=answer),
        lambda reward, **arguments: [each.reward + 1 for each in reward.score_batch(**arguments)],
    ],
    ids=["changes the rewards", "withholds the tokens", "builds on score_batch"],
)
def test_a_wrapper_that_loses_the_credit_is_refused(tmp_path, call):
    with pytest.raises(InputError, match="no credit by token"):
        trained_gradient(tmp_path, LiftGRPOTrainer, reward_funcs=lambda **arguments: call(LiftReward(), **arguments))


def test_the_completions_table_holds_the_credit_that_was_trained_on(tmp_path):
    args = {"log_completions": True, "num_completions_to_print": 0}
    tokenizer, _ = trained_gradient(tmp_path, LiftGRPOTrainer, args)
    table = pq.read_table(tmp_path / "completions/completions_00001.parquet").to_pydict()
    by_token = [[a for text, a in row if a is not None for _ in tokenizer.encode(text)] for row in credited_rows()]
    assert table["advantage"] == pytest.approx([sum(row) / len(row) for row in by_token])
    assert table["credit/first_pass"] == pytest.approx([0.5, -0.5, -0.5, 0.5])
    assert table["credit/second_pass"] == pytest.approx([None, 1, None, None])
    assert json.loads(table["credit/steps"][1])[0] == {"pass": 2, "text": "I am not sure.", "values": {}, "credit": 0}


def test_a_resumed_run_keeps_the_rules_that_it_began_with(tmp_path):
    def train(folder, reward, checkpoint=None):
        args = {"max_steps": 2, "save_strategy": "steps", "save_steps": 1}
        trainer = tiny_trainer(tmp_path / folder, LiftGRPOTrainer, args, reward_funcs=reward)
        trainer.train(resume_from_checkpoint=checkpoint)
        return (tmp_path / folder / "checkpoint-2/model.safetensors").read_bytes()

    whole = train("whole", LiftReward(confidence_rule="dcpo"))
    with pytest.warns(UserWarning, match="began with confidence_rule='dcpo'"):
        assert train("resumed", LiftReward(), str(tmp_path / "whole/checkpoint-1")) == whole


def test_trls_profiler_is_left_as_it_was(tmp_path):
    from trl.extras.profiling import ProfilingContext

    before = ProfilingContext._log_metrics
    trained_gradient(tmp_path, LiftGRPOTrainer)
    assert ProfilingContext._log_metrics is before


@pytest.mark.slow
def test_the_kl_term_holds_every_token_but_the_taught_digits(tmp_path):
    class Shifted(LiftGRPOTrainer):
        """As if the reference model disagreed about these tokens alone."""

        def _compute_loss(self, model, inputs):
            chosen = torch.isin(inputs["completion_ids"], torch.tensor(self.processing_class.encode(self.text)))
            return super()._compute_loss(
                model, {**inputs, "ref_per_token_logps": inputs["ref_per_token_logps"] - chosen * 1.0}
            )

    gradients = []
    for Shifted.text in ("~", "0.3", "89"):
        hook = scripted([(attempt(89, 0.3), None)] * 4)
        gradients.append(
            trained_gradient(tmp_path, Shifted, {"beta": 1}, rollout_func=hook, reward_funcs=LiftReward())[1]
        )
    unshifted, digits, answer = gradients
    torch.testing.assert_close(digits, unshifted)
    assert (answer - unshifted).norm() > 1e-3


def test_a_subclass_that_changes_the_rewards_is_refused(tmp_path):
    class Doubled(LiftReward):
        def __call__(self, **arguments):
            return [2 * value for value in super().__call__(**arguments)]

    with pytest.raises(InputError, match="no credit by token"):
        trained_gradient(tmp_path, LiftGRPOTrainer, reward_funcs=Doubled())
