"""A reward's tags reach the hook, the confidence rule, step credit, drift, the warm-up and the default prompt."""

import json

import numpy as np
import pytest
from bpe import codec as smollm2
from bpe import scored_group
from own_tags import BRACKETS, KINDS
from tiny import tiny_trainer

from liftrl.rewards import InputError, LiftReward, correctness_reward
from liftrl.rewards.parsing.tags import in_own_marks, read_tags
from liftrl.scripts.main import main
from liftrl.train.config.load import load_config
from liftrl.train.lab.model import lab_tokenizer
from liftrl.train.reconsider.styles import SecondPass, build_bridge
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Request, Sample
from liftrl.train.spelling import Speller

TRACE = "<think>12*7=84. 84+5=89.</think> <answer>89</answer> <confidence>0.7</confidence>"


@pytest.mark.parametrize("kind", KINDS)
def test_the_confidence_rule_finds_the_digits_and_steps_find_their_tokens(kind):
    tags = read_tags(KINDS[kind])
    codec = Codec(smollm2().tokenizer, tags=tags)
    batch, (ids,) = scored_group(LiftReward(tags=tags), [in_own_marks(TRACE, tags)], codec)
    (scored,) = batch.rollouts
    read = scored.rollout.first
    spelling = Speller(codec).spell(read, ids)
    assert spelling.values_G == pytest.approx(np.linspace(0, 1, 11))
    assert [codec.decode([ids[choice.position]]) for choice in spelling.choices[:-1]] == ["0", ".", "7"]
    assert [step.values for step in scored.steps] == [{"knowledge_alignment": 1}] * 2
    assert codec.decode(ids[slice(*read.tokens_of(scored.steps[1].range))]).strip().startswith("84+5=89.")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cut_off", [False, True])
def test_a_cue_stands_inside_the_users_own_thinking(kind, cut_off):
    tags = read_tags(KINDS[kind])
    codec, opens = Codec(lab_tokenizer(), tags=tags), tags.thinking[0]
    first = in_own_marks(TRACE[:12] if cut_off else TRACE, tags)
    bridge = build_bridge(codec, Request(codec.tokens("Why?")), codec.tokens(first), "Again.", "continue")
    assert "".join(codec.decode(bridge.cue_ids).split()) == opens * (not cut_off) + "Again."
    second = SecondPass(bridge, Sample(codec.tokens(in_own_marks(TRACE[7:], tags)), [], [])).read(codec, "").trace
    assert (second.thinking, second.answer, second.confidence) == ("12*7=84. 84+5=89.", "89", 0.7)


def called_with(trainer, reward, text):
    ids = trainer.processing_class.encode(text)
    shown = trainer.processing_class.decode(ids, skip_special_tokens=True)
    return reward(["6*7?"], [shown], ["42"], completion_ids=[ids], log_metric=trainer._log_metric)


def test_marks_that_are_special_tokens_reach_every_reward_of_the_stock_trainer(tmp_path):
    tags = {"thinking": ["<|a|>", "<|b|>"], "answer": ["<|c|>", "<|d|>"], "confidence": ["<|e|>", "<|f|>"]}
    tokenizer, reward = lab_tokenizer(), LiftReward(tags=tags)
    tokenizer.add_tokens(list(reward.tags.marks), special_tokens=True)
    trainer = tiny_trainer(tmp_path, processing_class=tokenizer, reward_funcs=[correctness_reward, reward])
    text = "<|a|>The answer is 41.<|b|><|c|>42<|d|><|e|>1<|f|>"
    assert (called_with(trainer, reward, text), called_with(trainer, correctness_reward, text)) == ([1.796], [1])

    trainer.reward_funcs.append(LiftReward(tags=BRACKETS))
    with pytest.raises(InputError, match="different tags"):
        called_with(trainer, reward, text)


def test_a_wrapped_reward_still_reads_its_tags_and_says_that_the_hook_cannot(tmp_path):
    reward = LiftReward(tags=BRACKETS)
    trainer = tiny_trainer(tmp_path, reward_funcs=lambda **columns: reward(**columns))
    with pytest.warns(UserWarning, match=r"your_function\.tags = reward\.tags"):
        assert called_with(trainer, reward, "[[42]]{{1}}") == [1.796]


def test_the_default_prompt_asks_for_the_configs_tags():
    config = {"model_name_or_path": "m", "dataset_name": "d", "tags": BRACKETS}
    asked = load_config(config).data.system_prompt
    assert all(mark in asked for pair in BRACKETS.values() for mark in pair) and "<answer>" not in asked
    assert load_config({**config, "system_prompt": "Mine."}).data.system_prompt == "Mine."
    with pytest.raises(InputError, match="Keep one"):
        load_config({**config, "reward": {"tags": BRACKETS}})


@pytest.mark.slow
def test_a_run_warms_up_trains_and_measures_drift_in_the_configs_tags(tmp_path, monkeypatch):
    monkeypatch.setenv("LIFTRL_CACHE", str(tmp_path / "cache"))
    words = "--warmup.steps 60 --warmup.batch_size 8 --max_steps 1 --per_device_train_batch_size 16 --drift.problems 8"
    words += " --generator.count 16 --report_to none --reconsider.mode always --reconsider.max_tokens 8"
    assert (
        main(["train", "facts", *words.split(), "--tags", json.dumps(BRACKETS), "--output_dir", str(tmp_path / "r")])
        == 0
    )
    rows = [json.loads(line) for line in min((tmp_path / "r" / "traces").iterdir()).read_text().splitlines()]
    read = [row for row in rows if row["annotation"]["confidence"] is not None and row["annotation"]["answer"]]
    assert len(read) > len(rows) / 4
    assert all("{{" in row["completion"] and "<confidence>" not in row["completion"] for row in read)
