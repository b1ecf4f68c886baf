"""Scripts and configs that were written for TRL train with only liftrl's arguments added."""

import json
import random
from importlib import resources

import pytest
import torch
from datasets import Dataset
from recipes import read_rows, tiny_config
from tiny import tiny_args, tiny_trainer
from trl import GRPOTrainer
from trl.rewards import accuracy_reward

from liftrl.eval import DriftCallback
from liftrl.rewards import InputError, LiftReward
from liftrl.scripts.main import main
from liftrl.train import SYSTEM_PROMPT, Reconsider
from liftrl.train.config.load import load_config
from liftrl.train.config.sections import WarmupConfig
from liftrl.train.demos import Demo
from liftrl.train.lab.model import lab_model, lab_tokenizer
from liftrl.train.prompts import with_system_prompt
from liftrl.train.run.warmup import warm_up
from liftrl.train.sampling.codec import Codec

UNSLOTH = ("<start_working_out>", "<end_working_out>", "<SOLUTION>", "</SOLUTION>")


def questions(count, start=0):
    return [[{"role": "user", "content": f"Q{number}"}] for number in range(start, start + count)]


def guesser(folder, tokenizer, form):
    """A model that answers 4 or 5 at random, in the given form."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = lab_model(tokenizer, width=32, layers=1)

        def demo(index):
            return Demo(questions(1, index % 12)[0], form.replace("?", random.Random(index).choice("45")))

        warm_up(model, Codec(tokenizer), demo, WarmupConfig(steps=80, batch_size=4, learning_rate=1e-2))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def boxer(tmp_path_factory):
    return guesser(tmp_path_factory.mktemp("boxer"), lab_tokenizer([r"So $\boxed{", "}$."]), r"So $\boxed{?}$.")


def deep_math(count, start=0):
    return [{"prompt": prompt, "solution": "$4$"} for prompt in questions(count, start)]


def test_trls_own_example_trains_with_the_reward_and_the_callback_added(tmp_path, boxer, caplog):
    trainer = GRPOTrainer(
        model=boxer,
        reward_funcs=[accuracy_reward, LiftReward()],
        train_dataset=Dataset.from_list(deep_math(8)),
        callbacks=[DriftCallback(Dataset.from_list(deep_math(4, 8)))],
        args=tiny_args(tmp_path, max_steps=4, max_completion_length=8),
    )
    trainer.train()
    logs = trainer.state.log_history[:4]
    theirs = [log["rewards/accuracy_reward/mean"] for log in logs]
    assert [log["rewards/lift_reward/mean"] for log in logs] == theirs and 0 < sum(theirs) < 4
    assert any(log["grad_norm"] > 0 for log in logs)
    assert 0 < read_rows(tmp_path / "drift.jsonl")[0]["accuracy"] < 1
    assert "no rollout has stated a confidence" in caplog.text


def test_a_script_in_unsloths_tags_trains_with_the_hook_and_the_callback_added(tmp_path):
    tokenizer = lab_tokenizer([*UNSLOTH, "Not 3"])
    # As in Unsloth's notebooks, the chat template opens the thinking.
    tokenizer.chat_template = tokenizer.chat_template.replace(
        "<|assistant|>{% endif", f"<|assistant|>{UNSLOTH[0]}{{% endif"
    )
    model = guesser(tmp_path / "model", tokenizer, "Not 3<end_working_out><SOLUTION>?</SOLUTION>")
    seen = []

    def check_answer(completions, answer, liftrl_rollout, **_):
        firsts = [rollout.first.trace.text for rollout in liftrl_rollout]
        seen.append([text.endswith(f"{UNSLOTH[1]}<SOLUTION>4</SOLUTION>") for text in firsts])
        return [float(UNSLOTH[2] in completion[0]["content"]) for completion in completions]

    rows = [{"prompt": prompt, "answer": "4"} for prompt in questions(12)]
    trainer = GRPOTrainer(
        model=model,
        reward_funcs=[check_answer, LiftReward()],
        rollout_func=Reconsider(cue="Hm.", max_tokens=8),
        train_dataset=Dataset.from_list(rows[:8]),
        callbacks=[DriftCallback(rows[8:])],
        args=tiny_args(tmp_path / "run", max_completion_length=8),
    )
    trainer.train()
    accuracy = [log["lift/accuracy"] for log in trainer.state.log_history[:2]]
    assert accuracy == [sum(batch) / 8 for batch in seen] and 0 < sum(accuracy) < 2
    assert 0 < read_rows(tmp_path / "run" / "drift.jsonl")[0]["accuracy"] < 1


def test_trls_command_takes_the_ready_reward_and_is_refused_its_default_scaling(tmp_path, boxer, monkeypatch):
    from trl.scripts import grpo

    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "train.jsonl").write_text("\n".join(map(json.dumps, deep_math(8))))
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.syspath_prepend(tmp_path)  # TRL changes the path, and this puts it back.
    words = f"--model_name_or_path {boxer} --dataset_name {tmp_path / 'data'} --output_dir {tmp_path / 'run'}"
    words += " --reward_funcs liftrl.rewards.lift_reward --max_steps 2 --max_completion_length 8 --use_cpu"
    words += " --bf16 false --report_to none"
    with pytest.raises(InputError, match='scale_rewards="group"'):
        grpo.main(*grpo.make_parser().parse_args_and_config(words.split()))
    grpo.main(*grpo.make_parser().parse_args_and_config([*words.split(), "--scale_rewards", "none"]))
    state = json.loads((tmp_path / "run" / "checkpoint-2" / "trainer_state.json").read_text())
    assert "liftrl.lift_reward" in state["stateful_callbacks"]


def test_a_config_pays_other_functions_which_see_the_data_sets_own_columns(tmp_path, boxer):
    rows = [{"question": f"Q{n}", "solution": "$4$", "level": 3} for n in range(12)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "mine.py").write_text(
        "def by_level(level, question, **_):\n    return [n * (q[0] == 'Q') for n, q in zip(level, question)]"
    )
    config = tiny_config(
        tmp_path / "run",
        model_name_or_path=boxer,
        dataset_name=str(tmp_path / "rows.jsonl"),
        plugins=["mine.py"],
        reward_funcs=["accuracy_reward", "by_level"],
        reward_weights=[0.5, 0.1],
        max_completion_length=8,
        reconsider={"mode": "off"},
    )
    assert main(["train", config]) == 0
    for log in read_rows(tmp_path / "run" / "train_log.jsonl")[:2]:
        assert log["rewards/accuracy_reward/mean"] == log["lift/accuracy"]
        assert log["reward"] == pytest.approx(1.5 * log["lift/accuracy"] + 0.3)


@pytest.mark.parametrize(
    ("names", "weights", "expected"),
    [
        (None, [2], (2,)),
        ("a.b", None, (1, 1)),
        (["a.b", "a.c"], [0.1, 0.2], (1, 0.1, 0.2)),
        (["a.b"], [2, 0.1], (2, 0.1)),
        (["a.b", "liftrl.rewards.lift_reward"], [0.1, 2], (2, 0.1)),
    ],
)
def test_each_weight_goes_to_its_function(names, weights, expected):
    config = {"model_name_or_path": "m", "dataset_name": "d", "reward_funcs": names, "reward_weights": weights}
    assert load_config(config).reward_funcs.weights == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--reward_funcs acuracy_reward", "Did you mean accuracy_reward"),
        ("--reward_funcs accuracy_reward --reward_weights 1 2 3", "one weight for each"),
        ("--reward_funcs no_such_module.reward", "cannot be imported"),
        ("--reward_funcs accuracy_reward --dataset_name generated:facts", "takes `solution`"),
        ("--reward_funcs os.getenv", "Add **kwargs"),
    ],
)
def test_a_function_that_cannot_be_paid_is_refused_before_anything_is_written(tmp_path, capsys, words, message):
    assert main(["train", "lab", "--output_dir", str(tmp_path / "run"), *words.split()]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_a_template_without_a_system_turn_gets_the_system_prompt_in_the_users(tmp_path):
    tokenizer = lab_tokenizer()
    tokenizer.chat_template = (resources.files("trl") / "chat_templates" / "gemma.jinja").read_text()
    tokenizer.bos_token = "<|system|>"
    codec, prompt = Codec(tokenizer), with_system_prompt("Why?", SYSTEM_PROMPT)
    assert f"{SYSTEM_PROMPT}\n\nWhy?" in codec.decode(codec.encode(prompt).ids)
    with pytest.raises(InputError, match="must alternate"):
        codec.encode([*prompt, *prompt[1:]])
    problems = [{"prompt": prompt, "answer": "4"}] * 2
    settings = {"max_steps": 1, "max_completion_length": 4}
    trainer = tiny_trainer(tmp_path, None, settings, problems, processing_class=tokenizer, rollout_func=Reconsider())
    assert trainer.train().global_step == 1


def test_online_weights_learn_behind_a_function_that_withholds_the_trainers_state(tmp_path):
    reward = LiftReward()

    def mine(prompts, completions, answer, **_):
        return reward(prompts, completions, answer)

    trainer = tiny_trainer(tmp_path, reward_funcs=mine)
    trainer.train()
    assert trainer.state.stateful_callbacks["liftrl.lift_reward"]["groups_seen"] == 4
