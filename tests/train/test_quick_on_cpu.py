"""Computing each prefix once changes neither the gradient nor what is sampled."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from datasets import Dataset
from gradients import Gradients
from peft import LoraConfig, get_peft_model
from scripted import PROBLEM, attempt, scripted
from tiny import tiny_args

from liftrl.rewards import LiftReward
from liftrl.train import LiftGRPOTrainer
from liftrl.train.lab.model import lab_model, lab_tokenizer
from liftrl.train.sampling.sampler import Request
from liftrl.train.trl_adapter.cpu import _once_per_row, quick_on_cpu

RANDOM_LORA = {"target_modules": "all-linear", "init_lora_weights": False}
SCRIPT = [(attempt(89, 0.9), None), (attempt(89, 0.2), None), (attempt(81, 0.9), attempt(89, 0.5)), (attempt(8), None)]


def wide_trainer(folder, **args):
    torch.manual_seed(0)
    tokenizer = lab_tokenizer()
    return LiftGRPOTrainer(
        lab_model(tokenizer, width=256, layers=2),
        reward_funcs=LiftReward(),
        rollout_func=scripted(SCRIPT),
        args=tiny_args(folder, max_steps=1, per_device_train_batch_size=4, max_grad_norm=0, **args),
        train_dataset=Dataset.from_list([PROBLEM]),
        processing_class=tokenizer,
        peft_config=LoraConfig(**RANDOM_LORA),
        callbacks=[Gradients()],
    )


def rows_computed(trainer):
    rows, layer = [], trainer.model.get_base_model().model.layers[1].mlp.up_proj.base_layer
    layer.register_forward_hook(lambda _, inputs, output: rows.append(output[..., 0].numel()))
    return rows


@pytest.mark.parametrize("recompute", [False, True])
def test_the_gradient_is_the_same_from_fewer_rows(tmp_path, recompute):
    gradients, rows = [], []
    for quick in (False, True):
        trainer = wide_trainer(tmp_path, activation_checkpointing=recompute)
        rows.append(rows_computed(trainer))
        with quick_on_cpu(trainer) if quick else nullcontext():
            trainer.train()
        gradients.append(trainer.pop_callback(Gradients).flat)
    assert gradients[0].norm() > 0 and sum(rows[1]) < 0.8 * sum(rows[0])
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-3)


def test_samples_follow_the_policy_and_carry_its_logprobs(tmp_path):
    trainer, prompt, draw = wide_trainer(tmp_path), [7, 8, 9], torch.multinomial
    with torch.no_grad():
        trainer.model.get_output_embeddings().weight.mul_(10)
        first = trainer.model(torch.tensor([prompt])).logits[0, -1].softmax(0)
    with quick_on_cpu(trainer):
        samples = trainer.view.sampler().sample([Request(prompt)] * 400, 2, seed=0)
        with pytest.raises(RuntimeError, match="probability tensor"):
            torch.multinomial(torch.tensor([[0.5, float("nan")]]), num_samples=1)
    assert torch.multinomial is draw
    shares = torch.tensor([sample.ids[0] for sample in samples]).bincount(minlength=len(first)) / len(samples)
    assert first.max() > 0.15 and (shares - first).abs().max() < 0.07
    for sample in samples[:8]:
        logprobs = trainer.model(torch.tensor([prompt + sample.ids])).logits[0, 2:-1].log_softmax(-1)
        assert sample.logprobs == pytest.approx(logprobs[range(len(sample.ids)), sample.ids].tolist(), abs=1e-4)


def test_rows_that_only_begin_alike_are_not_taken_for_copies():
    rows = torch.ones(3, 20)
    rows[1, -1] = 2
    assert torch.equal(_once_per_row(torch.square, rows), rows.square())


def test_under_dropout_each_copy_of_a_row_gets_its_own_mask():
    model = get_peft_model(lab_model(lab_tokenizer(), width=256, layers=1), LoraConfig(lora_dropout=0.5, **RANDOM_LORA))
    with quick_on_cpu(SimpleNamespace(model=model, args=SimpleNamespace(device=model.device))):
        dropped, whole = (model.train(mode)(torch.tensor([[7, 8, 9]] * 2)).logits for mode in (True, False))
    assert not torch.equal(*dropped) and torch.equal(*whole)
