"""Thinking that a completion's text does not show, because a template opened it or its tags are special tokens."""

import pytest
import torch
from templates import QUESTION, SPECIAL, TEMPLATES, WORK, prompt_and_completion
from tiny import tiny_problems, tiny_trainer

from liftrl.rewards import LiftReward, correctness_reward
from liftrl.train import LiftGRPOTrainer
from liftrl.train.lab.model import lab_tokenizer
from liftrl.train.reconsider.styles import SecondPass, build_bridge
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Request, Sample
from liftrl.train.trl_adapter.view import PolicyView

CUT_OFF = "So the answer is 4.\nConfidence: 0.9\nBut wait, let me"
OPENINGS = ["<think>", "<reasoning>", "[THINK]", "<|channel>thought\n", "<|channel|>analysis<|message|>"]


def opening_template():
    tokenizer = lab_tokenizer()
    tokenizer.chat_template = tokenizer.chat_template.replace("<|assistant|>{% endif", "<|assistant|><think>\n{% endif")
    return tokenizer, [CUT_OFF, "x</think>The answer is 4."]


def special_tags():
    tokenizer = lab_tokenizer()
    tokenizer.add_tokens(["[THINK]", "[/THINK]"], special_tokens=True)
    return tokenizer, [f"[THINK]{CUT_OFF}", "[THINK]x. [/THINK]The answer is 4."]


def called_by_the_trainer(trainer, reward, texts):
    """As TRL calls a reward when there is no hook."""
    tokenizer = trainer.processing_class
    ids = [tokenizer.encode(text) for text in texts]
    return ids, reward(
        prompts=[tiny_problems(1)[0]["prompt"]] * len(texts),
        completions=[
            [{"role": "assistant", "content": tokenizer.decode(row, skip_special_tokens=True)}] for row in ids
        ],
        completion_ids=ids,
        answer=["4"] * len(texts),
        log_metric=trainer._log_metric,
    )


@pytest.mark.parametrize("case", [opening_template, special_tags])
@pytest.mark.parametrize("reward", [LiftReward(), correctness_reward], ids=["lift", "correctness"])
def test_without_the_hook_an_answer_in_cut_off_thinking_is_not_paid(tmp_path, case, reward):
    tokenizer, texts = case()
    trainer = tiny_trainer(tmp_path, processing_class=tokenizer)
    assert called_by_the_trainer(trainer, reward, texts)[1] == [0, 1]


def test_a_confidence_inside_cut_off_thinking_is_neither_paid_nor_taught(tmp_path):
    trainer = tiny_trainer(tmp_path, LiftGRPOTrainer, processing_class=opening_template()[0])
    texts = [CUT_OFF, "Hm", *["x</think><answer>5</answer> <confidence>0</confidence>"] * 2]
    ids, rewards = [trainer.processing_class.encode(text) for text in texts], []

    def call_rewards():
        rewards.extend(called_by_the_trainer(trainer, trainer.reward_funcs[0], texts)[1])
        return torch.tensor(rewards)[:, None]

    _, (mentions, silent, *_) = trainer.signals(call_rewards, ids)
    assert rewards == pytest.approx([0, 0, 0.796, 0.796])
    assert not (mentions.targets or mentions.advantages_T.any() or silent.advantages_T.any())


@pytest.mark.parametrize("opening", OPENINGS)
def test_every_kind_of_thinking_stays_open_through_a_prompt_a_sample_and_a_second_pass(opening):
    tokenizer = lab_tokenizer()
    tokenizer.add_tokens(["<reasoning>", "[THINK]", "<|channel>", "<|channel|>", "<|message|>"], special_tokens=True)
    codec = Codec(tokenizer)
    asked, cut_off = Request(codec.tokens("Why?")), codec.tokens(CUT_OFF)
    assert codec.read(asked, codec.tokens(opening) + cut_off, "").trace.unfinished
    assert codec.read(Request(asked.ids + codec.tokens(opening)), cut_off, "").trace.unfinished

    bridge = build_bridge(codec, asked, codec.tokens(opening + "Hm"), "verify", "continue")
    assert SecondPass(bridge, Sample(cut_off, [], [])).read(codec, "").trace.unfinished


@pytest.mark.parametrize("trainer_class", [None, LiftGRPOTrainer], ids=["stock", "lift"])
def test_thinking_in_special_tokens_is_never_graded_as_the_reply(tmp_path, trainer_class):
    """TRL itself decodes the tokens and calls the rewards, with no hook."""
    rewards = [LiftReward(variant="outcome"), correctness_reward]
    problems = [{"prompt": [{"role": "user", "content": QUESTION}], "answer": "42"}]
    trainer = tiny_trainer(tmp_path, trainer_class, {"per_device_train_batch_size": 4}, problems, reward_funcs=rewards)
    trainer.model.train()
    for name, template in TEMPLATES.items():
        prompt, written = prompt_and_completion(name)
        tokenizer = lab_tokenizer(())
        tokenizer.add_tokens(sorted(set(SPECIAL.findall(prompt + written))), special_tokens=True)
        tokenizer.chat_template = template
        trainer.processing_class = trainer._tokenizer = tokenizer
        trainer.chat_template_kwargs = {"enable_thinking": True, "bos_token": "<s>"}
        if trainer_class:
            trainer.view = PolicyView(trainer, credits_tokens=True)
        swapped = written.replace("42", "40").replace("41", "42")
        texts = [swapped, written, written.replace(WORK, "Hm."), swapped[: swapped.index("Confidence")]]
        prompt_ids = tokenizer.encode(prompt)
        trainer._tokenize_prompts = lambda prompts, ids=prompt_ids: ([ids] * len(prompts), None, {})
        ids = tokenizer(texts)["input_ids"]
        trainer._generate_single_turn = lambda *_, ids=ids: (ids, None, None)
        batch = trainer._generate_and_score_completions([dict(problems[0]) for _ in texts])
        assert len(batch["advantages"]) == 4
        for reward in trainer.reward_func_names:
            assert list(trainer._logs["rewards"][reward]) == [0, 1, 1, 0], name


def test_tokens_with_no_trainer_to_read_them_are_warned_of():
    with pytest.warns(UserWarning, match="no tokenizer"):
        assert correctness_reward(completions=["4"], answer=["4"], completion_ids=[[1]]) == [1]
