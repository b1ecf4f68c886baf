"""Set-ups that would train wrongly in silence, however the reward is reached."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from tiny import tiny_trainer
from tokenizers import processors

from liftrl.rewards import InputError, LiftReward, correctness_reward
from liftrl.train import LiftGRPOTrainer
from liftrl.train.lab.model import lab_tokenizer

SHORT = {"max_steps": 1, "max_completion_length": 4}
PURE_BFLOAT16 = {**SHORT, "model_init_kwargs": {"dtype": "bfloat16"}, "learning_rate": 1e-6}


def withholding(prompts, completions, answer, **_):
    return LiftReward()(prompts, completions, answer)


def in_a_thread(**arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(LiftReward(), **arguments).result()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "reward", "args", "message"),
    [
        (None, withholding, {**SHORT, "scale_rewards": "group"}, "a tiny bonus"),
        (None, withholding, PURE_BFLOAT16, "held in 16 bits"),
        (LiftGRPOTrainer, correctness_reward, PURE_BFLOAT16, "held in 16 bits"),
        (LiftGRPOTrainer, in_a_thread, SHORT, "in another thread"),
    ],
)
def test_a_wrapper_or_another_reward_escapes_no_refusal(tmp_path, kind, reward, args, message):
    with pytest.raises(InputError, match=message):
        tiny_trainer(tmp_path, kind, args, reward_funcs=reward).train()


def test_two_start_tokens_are_refused_on_the_stock_trainer_and_mended_on_ours(tmp_path):
    tokenizer = lab_tokenizer()
    tokenizer.bos_token = start = "<|system|>"
    adds = processors.TemplateProcessing(single=f"{start} $A", special_tokens=[(start, tokenizer.bos_token_id)])
    tokenizer.backend_tokenizer.post_processor = adds
    arguments = {"problems": [{"prompt": f"{start}{n}+1?", "answer": "2"} for n in range(2)]}
    with pytest.raises(InputError, match="two start tokens"):
        tiny_trainer(tmp_path, None, SHORT, processing_class=tokenizer, **arguments).train()
    ours = tiny_trainer(tmp_path, LiftGRPOTrainer, SHORT, processing_class=tokenizer, **arguments)
    ours.train()
    assert {ids.count(tokenizer.bos_token_id) for ids in ours.view.tokens.prompts} == {1}


def test_a_prompt_that_fills_the_context_is_refused_without_the_hook_too(tmp_path):
    problems = [{"prompt": "7" * (1024 + n), "answer": "2"} for n in range(2)]
    with pytest.raises(InputError, match="fills the context of 1,024"):
        tiny_trainer(tmp_path, LiftGRPOTrainer, SHORT, problems).train()
