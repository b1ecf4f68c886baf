"""Scorers inside the reward: what they are given, how they are weighted, and what they may return."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from liftrl.rewards import InputError, LiftReward, register_scorer

SOUND, UNSOUND = "Good start.\nNo matter.\nGood end.", "Good start.\nBad end."


def by_word(batch):
    return [[{"Good": 1.0, "Bad": 0.0}.get(step.split()[0]) for step in item.steps] for item in batch]


def group(*attempts, **columns):
    texts = [f"<think>{thinking}</think><answer>{answer}</answer>" for thinking, answer in attempts]
    return {"prompts": ["Q"] * len(texts), "completions": texts, "answer": ["1"] * len(texts), **columns}


def training():
    return SimpleNamespace(stateful_callbacks={})


def test_a_scorer_is_paid_like_a_behaviour_and_scores_wrong_answers_too():
    reward = LiftReward(scorers={"mine": by_word}, weights={"mine": 0.5})
    right, lucky, wrong = reward.score_batch(**group((SOUND, 1), (UNSOUND, 1), (SOUND, 2)))
    assert [each.reward for each in (right, lucky, wrong)] == pytest.approx([1.15, 1.075, 0])
    assert (wrong.scores["mine"], wrong.terms["mine"]) == (1, 0)
    assert [(step.text, step.values.get("mine")) for step in lucky.steps] == [("Good start.", 1), ("Bad end.", 0)]


def test_a_scorer_is_called_once_a_batch_with_every_column():
    calls = []

    def spy(batch):
        calls.append([(item.row["topic"], item.row["facts"], item.gold.answer, item.trace.answer) for item in batch])
        return [np.zeros(len(item.steps)) for item in batch]

    LiftReward(scorers={"spy": spy})(**group((SOUND, 1), (SOUND, 2), topic=["a", "b"], facts=[["x"], ["y"]]))
    assert calls == [[("a", ["x"], "1", "1"), ("b", ["y"], "1", "2")]]


def test_each_scorer_earns_its_own_weight_which_a_checkpoint_keeps():
    def contrary(batch):
        return [[None if value is None else 1 - value for value in values] for values in by_word(batch)]

    options = {"scorers": {"mine": by_word, "contrary": contrary}, "priors": {"contrary": 0.5}}
    reward, state, logged = LiftReward(**options), training(), {}
    batch = group((SOUND, 1), ("Bad start.", 2))
    reward.score_batch(**batch, trainer_state=state)
    assert (reward.weights["mine"], reward.weights["contrary"]) == (0, 0.5)
    reward(**batch, trainer_state=state)
    LiftReward(**options)(**batch, trainer_state=state, log_metric=logged.__setitem__)
    assert (logged["lift/weight/mine"], logged["lift/weight/contrary"]) == pytest.approx((0.5 / 10.5, 4.5 / 10.5))


def test_abstention_sees_the_gold_so_its_weight_is_not_learned():
    reward = LiftReward()
    batch = group(("", "not enough information"), ("", 2), answer=[None] * 2, unanswerable=[True] * 2)
    assert reward(**batch, trainer_state=training())[0] > 1
    assert reward.weights["self_awareness"] == 0.527


def test_a_registered_scorer_is_named_in_settings_and_the_reward_still_pickles():
    register_scorer("by_word", by_word)
    for scorers in ("by_word", ["by_word"], {"by_word": None}):
        reward = LiftReward(scorers=scorers, weights={"by_word": 1})
        assert reward(**group((SOUND, 1))) == [1.3]
    assert pickle.loads(pickle.dumps(LiftReward(scorers=["progress"]))).weights["progress"] == 1


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "returned None for 1 traces"),
        ([], "0 results for 1 traces"),
        ([0.5], "returned 0.5 for a trace of 2 steps"),
        ([[0.5]], "1 values for a trace of 2 steps"),
        ([[0.5, float("nan")]], "returned nan"),
        ([[0.5, 1.5]], "returned 1.5"),
        ([[-0.1, 0]], "returned -0.1"),
        ([["good", 0]], "returned 'good'"),
    ],
)
def test_a_scorer_that_breaks_the_protocol_stops_the_run_and_is_named(returned, message):
    with pytest.raises(InputError, match=f"The scorer mine .*{message.removeprefix('returned ')}"):
        LiftReward(scorers={"mine": lambda batch: returned})(**group((UNSOUND, 1)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scorers": ["progres"]}, "Did you mean progress"),
        ({"scorers": {"progress": {"segmnts": 2}}}, "Did you mean segments"),
        ({"scorers": {"outcome": by_word}}, "Rename it"),
        ({"scorers": {"mine": 3}}, "Give a function"),
        ({"references": {"model": "exact"}}, "Set reward.alignment"),
        ({"priors": {"mine": 1}}, "reward.priors has mine"),
        ({"variant": "brier", "confidence_rule": "dcpo"}, "no calibration term"),
        ({"confidence_rule": "probe"}, "one of regression, sampled, dcpo"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(InputError, match=message):
        LiftReward(**options)


def test_a_term_that_never_varies_is_reported_once_with_what_to_use_instead(caplog):
    reward, state = LiftReward(scorers={"mine": by_word}), training()
    for _ in range(12):
        reward(**group((SOUND, 1), (UNSOUND, 2)), trainer_state=state)
    calibration, alignment = caplog.messages
    assert "no rollout has stated a confidence" in calibration
    assert "knowledge_alignment" in alignment and "Set reward.alignment to critic" in alignment
