import pytest
import torch
from tiny import tiny_model_dir, tiny_trainer
from transformers import AutoModelForCausalLM, AutoTokenizer

from liftrl.rewards import InputError, LiftReward
from liftrl.train import LiftGRPOTrainer, Reconsider

PROMPTS = ["What is 2*3+4?", "What is 12*7+5?", "What is 3*3+9?", "What is 2*2+2?"]
STEPS = [["2*3=6. ", "6+4=10. "], ["I am not sure. ", "12*7=84. ", "84+5=89. "], ["3*3=9. "], []]
GOLD = ["10", "89", "18", "6"]
TEXTS = [f"<think>{''.join(steps)}</think><answer>1</answer>" for steps in STEPS]


def chance(prompt, steps, gold):
    """The whole sequence, read afresh."""
    model, tokenizer = (kind.from_pretrained(tiny_model_dir()) for kind in (AutoModelForCausalLM, AutoTokenizer))
    given = tokenizer.encode(f"{prompt}<think>{''.join(steps)}</think><answer>")
    answer = tokenizer.encode(f"{gold}</answer>")
    logprobs = model(torch.tensor([given + answer])).logits[0, len(given) - 1 : -1].log_softmax(-1).detach()
    return float(logprobs[range(len(answer)), answer].sum().exp())


def scored(**options):
    reward = LiftReward(scorers={"progress": {"model": str(tiny_model_dir()), **options}})
    return reward.score_batch(PROMPTS, TEXTS, GOLD)


@pytest.mark.parametrize("batch_size", [1, 2, 16])
def test_a_steps_value_is_the_rise_in_the_gold_answers_probability(batch_size):
    for each, prompt, steps, gold in zip(scored(batch_size=batch_size), PROMPTS, STEPS, GOLD, strict=True):
        chances = torch.tensor([chance(prompt, steps[:count], gold) for count in range(len(steps) + 1)], dtype=float)
        rises = [2 * step.values["progress"] - 1 for step in each.steps]
        assert rises == pytest.approx(chances.diff().tolist(), rel=1e-3, abs=1e-9)
        assert each.scores.get("progress", 0) == pytest.approx(
            max(float(chances[-1] - chances[0]), 0), rel=1e-3, abs=1e-9
        )


def test_steps_share_a_segment_where_there_are_more_than_the_limit():
    first, second, third = (2 * step.values["progress"] - 1 for step in scored(segments=2)[1].steps)
    expected = chance(PROMPTS[1], STEPS[1], "89") - chance(PROMPTS[1], STEPS[1][:1], "89")
    assert first != second == third == pytest.approx(expected, rel=1e-3, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("trainer_class", [None, LiftGRPOTrainer], ids=["stock", "lift"])
def test_in_training_it_asks_the_policy_and_keeps_its_weight(tmp_path, trainer_class):
    reward = LiftReward(scorers=["progress"])
    trainer = tiny_trainer(tmp_path, trainer_class, reward_funcs=reward, rollout_func=Reconsider(max_tokens=40))
    trainer.train()
    log = trainer.state.log_history[1]
    assert log["lift/checked_steps/progress"] > 1
    assert log["lift/weight/progress"] == 1


def test_with_no_trainer_it_asks_for_a_model():
    with pytest.raises(InputError, match="Name a model"):
        LiftReward(scorers=["progress"]).score_batch(PROMPTS, TEXTS, GOLD)
