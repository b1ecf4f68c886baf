"""The critic in the process, against plain forward passes of the same model."""

import pickle

import pytest
import torch
from datasets import Dataset
from episodes import END, masked
from peft import LoraConfig
from tiny import tiny_args
from tiny_critic import PROMPT, SOLUTION, direct, item, save_critic
from transformers import LlamaForCausalLM

from liftrl.rewards import InputError, LiftReward
from liftrl.rewards.scorers.critic import Critic, tree
from liftrl.train import LiftGRPOTrainer

TRACES = [["First multiply.", "12*7=84.", "84+5=89."], ["First multiply.", "12*7=82."], [], ["Guess."]]
ITEMS = [*map(item, TRACES), item(["Go on."], solution="Take 7 twelves, and add 5.")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_critic(tmp_path_factory.mktemp("critic"), max_position_embeddings=400)


@pytest.fixture
def passes(monkeypatch):
    lengths, forward = [], LlamaForCausalLM.forward

    def counted(self, input_ids, position_ids=None, logits_to_keep=0, **options):
        lengths.append(input_ids.numel())
        return forward(self, input_ids, position_ids=position_ids, logits_to_keep=logits_to_keep, **options)

    monkeypatch.setattr(LlamaForCausalLM, "forward", counted)
    return lengths


def assert_as_direct(folder, found, items=ITEMS):
    expected = direct(folder, [question for one in items for question in Critic(folder).plan(one)[1]])
    assert [value for each in found for value in each.values] == pytest.approx(expected, abs=1e-4)
    assert max(expected) - min(expected) > 0.005


def test_one_pass_answers_for_every_step_and_a_second_call_reads_nothing(folder, passes):
    critic = Critic(folder)
    found = critic(ITEMS)
    assert critic(ITEMS) == found and len(passes) == 1
    assert_as_direct(folder, found)
    assert passes[0] < sum(passes[1:]) / 2
    assert len(pickle.dumps(critic)) < 2000 and pickle.loads(pickle.dumps(critic))(ITEMS) == found


def test_a_long_trace_is_read_once_in_passes_of_bounded_size(folder, passes, monkeypatch):
    monkeypatch.setattr(tree, "TOKENS_PER_PASS", 37)
    found = Critic(folder)(ITEMS)
    assert max(passes) == 37
    assert_as_direct(folder, found)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("mistral", {"sliding_window": 24}),
        ("mistral", {"sliding_window": 4096}),
        ("lfm2", {"layer_types": ["conv", "full_attention"], "tie_word_embeddings": False}),
    ],
)
def test_a_model_that_goes_by_the_order_of_its_tokens_gets_its_own_values(tmp_path, kind, settings):
    folder = save_critic(tmp_path, kind, **settings)
    assert_as_direct(folder, Critic(folder)(ITEMS))


def test_steps_beyond_the_context_are_unchecked_and_that_is_said(folder, caplog):
    (found,) = Critic(folder)([item([f"Now take the number {n}." for n in range(80)])])
    assert found.values[0] is not None and found.values[-1] is None
    assert "holds 400 tokens" in caplog.text


def test_outside_training_the_start_model_must_be_named():
    with pytest.raises(InputError, match=r"Name a model with critic\.model"):
        LiftReward(alignment="critic").score_batch([PROMPT], ["<think>Go.</think>"], ["89"], solution=[SOLUTION])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("adapter", "copies"), [({}, 0), ({"init_lora_weights": "pissa"}, 1), (None, 1)], ids=["lora", "pissa", "full"]
)
def test_the_default_critic_is_the_start_model_however_far_the_policy_moves(folder, tmp_path, adapter, copies):
    def rollouts(prompts, trainer):
        step = trainer.state.global_step
        texts = [f"<think>Try {step}. 12*7={n}.</think><answer>{n + 5}</answer>{END}" for n in (84, 82)]
        return masked([[(text, 1)] for text in texts])(prompts, trainer)

    reward = LiftReward(alignment="critic", weights="paper")
    trainer = LiftGRPOTrainer(
        folder,
        reward_funcs=reward,
        rollout_func=rollouts,
        args=tiny_args(tmp_path, max_steps=3, num_generations=2, per_device_train_batch_size=2, learning_rate=0.02),
        train_dataset=Dataset.from_list([{"prompt": PROMPT, "answer": "89", "solution": SOLUTION}]),
        peft_config=None if adapter is None else LoraConfig(target_modules=["q_proj", "v_proj"], **adapter),
    )
    ids = torch.tensor([[5, 6, 7]])
    before = trainer.model(ids).logits
    trainer.train()
    assert not torch.allclose(before, trainer.model(ids).logits, atol=0.1)
    assert all(row["grad_norm"] > 0 for row in trainer.state.log_history if "grad_norm" in row)
    items = [item(["Try 2.", f"12*7={n}."]) for n in (84, 82)]
    expected = direct(folder, [question for one in items for question in Critic(folder).plan(one)[1]])
    found = [step.values["knowledge_alignment"] for each in trainer.scored.rollouts for step in each.steps]
    assert found == pytest.approx(expected, abs=1e-4)
    assert (reward.scorers.critics["knowledge_alignment"]._ask._model is not None) == copies
