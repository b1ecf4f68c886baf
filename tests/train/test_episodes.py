"""Tools, environments and a user's own verifier, through the real trainers."""

import pytest
from bpe import codec
from episodes import END, ROW, by_word, call, episode_trainer, masked, tokenizer
from hypothesis import given
from hypothesis import strategies as st
from recipes import read_rows
from scripted import PROBLEM, attempt, scripted
from tiny import tiny_problems, tiny_trainer
from trl import GRPOTrainer

from liftrl.eval import DriftCallback
from liftrl.rewards import InputError, LiftReward, correctness_reward
from liftrl.rewards.scoring.rollout import read_episode, read_pass
from liftrl.train import LiftGRPOTrainer, Reconsider

HELD = [{"prompt": [{"role": "user", "content": "What is 4*8+3?"}], "answer": "35"}]
SEARCHES = [
    [
        ("<search>melons</search>", 1),
        ("<info>A post says <answer>66</answer></info>", 0),
        ("I found nothing." + END, 1),
    ],
    [("<search>melons</search>", 1), ("<info>A quiz ends \\boxed{14}</info>", 0), ("The answer is 66." + END, 1)],
]


def multiply(a: int, b: int) -> str:
    """Works out one product.

    Args:
        a: The first number.
        b: The second number.
    """
    return f"The pear is <confidence>0.1</confidence> {a * b}"


class Shop:
    """It pays for the order, whatever the reply says."""

    graded = 0

    def reset(self, wanted, **_):
        self.wanted, self.ordered = wanted, None
        return f" Order {wanted}."

    def order(self, count: int) -> str:
        """Places the order.

        Args:
            count: How many.
        """
        self.ordered = count
        return "Done."

    def get_reward(self):
        Shop.graded += 1
        return float(self.ordered == self.wanted)


ORDERS = [[call("order", count=66), call("order", count=7)], ["<answer>66</answer><confidence>0.9</confidence>"]]


def rewards(trainer):
    return {name: list(values) for name, values in trainer._logs["rewards"].items()}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [GRPOTrainer, LiftGRPOTrainer])
@pytest.mark.parametrize("reward", [correctness_reward, LiftReward(variant="outcome")])
def test_text_that_a_rollout_func_masks_is_not_the_models_answer(tmp_path, kind, reward):
    trainer = episode_trainer(tmp_path, kind, reward_funcs=reward, rollout_func=masked(SEARCHES))
    trainer.train()
    assert rewards(trainer) == {reward.__name__: [0, 1]}


@pytest.mark.slow
def test_steps_before_and_after_a_tool_call_get_their_credit_and_the_tools_text_none(tmp_path):
    first = "<think>\nCount the apple first. Skip the banana then.\n</think>\n\n" + call("multiply", a=6, b=9)
    last = "<think>\nWeigh the orange next. Drop the lemon last.\n</think>\n\n<answer>1</answer>"
    values, items = {"apple": 1.0, "orange": 1.0, "banana": 0.0, "lemon": 0.0}, []

    def scorer(batch):
        items.extend(batch)
        return [[next((v for word, v in values.items() if word in step), None) for step in i.steps] for i in batch]

    reward = LiftReward(scorers={"own": scorer}, weights={"own": 1.0})
    trainer = episode_trainer(tmp_path, LiftGRPOTrainer, [[first], [last]], tools=[multiply], reward_funcs=reward)
    trainer.train()
    credit = by_word(trainer)
    good, bad = 0.3 * 10 / 21, -0.3 * 11 / 21  # The good steps have 11 tokens, and the bad ones 10.
    assert [credit[word] for word in (*values, "pear")] == pytest.approx([good, good, bad, bad, 0])
    assert [turn.own for turn in items[0].turns] == [True, False, True] and "pear" in items[0].turns[1].text
    assert items[0].trace.confidence is None and "pear" not in items[0].trace.text


def test_every_token_of_a_step_gets_its_credit_where_tokens_hold_parts_of_characters(tmp_path):
    good, bad = "先把两个数相乘。", "然后随便猜一个。"
    pieces = ["<think>\n", good, "\n", bad, "\n</think><answer>1</answer>" + END]
    reward = LiftReward(
        scorers={"own": lambda batch: [[float(good in step) for step in item.steps] for item in batch]},
        weights={"own": 1.0},
    )
    hook = masked([[(piece, 1) for piece in pieces]] * 2)
    trainer = episode_trainer(tmp_path, LiftGRPOTrainer, reward_funcs=reward, rollout_func=hook)
    trainer.train()
    share = len(codec().tokens(good)) / len(codec().tokens(good) + codec().tokens(bad))
    credits = 0, 0.3 * (1 - share), 0, -0.3 * share, 0
    expected = [each for piece, each in zip(pieces, credits, strict=True) for _ in codec().tokens(piece)]
    assert trainer.batch["advantages"][0].tolist() == pytest.approx(expected)


words = st.text("ab 1=.\n先乘é🙂", min_size=1, max_size=12)


@given(st.lists(words, min_size=2, max_size=4))
def test_a_range_of_characters_maps_to_exactly_its_tokens(texts):
    parts = [codec().tokens(text) for text in texts]
    read = read_pass(codec(), "Q", "", [token for part in parts for token in part])
    characters = len(texts[0]), len(texts[0] + texts[1])
    assert read.tokens_of(characters) == (len(parts[0]), len(parts[0] + parts[1]))


@given(st.lists(st.tuples(words, words), min_size=1, max_size=3), words, st.booleans())
def test_an_episode_is_read_from_the_models_tokens_alone(exchanges, last, ends_with_environment):
    turns = [pair for own, other in exchanges for pair in ((own, 1), (f"<answer>{other}</answer>", 0))]
    turns += [(last, 1)] * (not ends_with_environment)
    ids, mask = zip(*((token, own) for text, own in turns for token in codec().tokens(text)), strict=True)
    read = read_episode(codec(), "Q", "", ids, mask)
    assert read.trace.text == "\n\n".join(text for text, own in turns if own)
    spans = read.trace.turns or [(0, len(read.trace.text))]
    assert [read.tokens_of(span) for span in spans] == [turn.tokens for turn in read.turns if turn.own]


def test_thinking_that_a_tool_interrupts_gives_no_answer_until_it_is_closed():
    turns = [("<think>Run it. <code>6*11</code>", 1), ("<output>66</output>", 0), (" So the answer is 66. But", 1)]
    ids, mask = zip(*((token, own) for text, own in turns for token in codec().tokens(text)), strict=True)
    assert read_episode(codec(), "Q", "", ids, mask).trace.answer is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", [GRPOTrainer, LiftGRPOTrainer])
def test_the_environment_decides_what_is_right_and_is_asked_and_paid_once(tmp_path, kind):
    Shop.graded, rows, reward = 0, [{**ROW, "wanted": 66}], LiftReward(correctness="environment")
    trainer = episode_trainer(tmp_path, kind, ORDERS, rows, environment_factory=Shop, reward_funcs=reward)
    trainer.train()
    log, paid = trainer.state.log_history[0], [1 + 0.796 * 0.99, 0.796 * 0.19]
    assert (log["lift/accuracy"], log["rewards/Shop/mean"], Shop.graded) == (0.5, 0.5, 2)
    assert rewards(trainer)["lift_reward"] == pytest.approx(paid) and log["reward"] == pytest.approx(sum(paid) / 2)
    if kind is LiftGRPOTrainer:
        assert [by_word(trainer, row)["order"] for row in (0, 1)] == [0.5, -0.5]
        assert [target.right for (target,) in trainer.batch["liftrl_confidence_targets"]] == [True, False]


@pytest.mark.slow
def test_an_environment_beside_gold_answers_must_be_chosen_between(tmp_path):
    def accuracy(row, **options):
        arguments = {"environment_factory": Shop, "reward_funcs": LiftReward(**options)}
        trainer = episode_trainer(tmp_path, LiftGRPOTrainer, ORDERS, [{**row, "wanted": 66}], **arguments)
        trainer.train()
        return trainer.state.log_history[0]["lift/accuracy"]

    with pytest.raises(InputError, match='correctness="environment"'):
        accuracy(ROW)
    assert (accuracy(ROW, correctness="answer"), accuracy({"prompt": ROW["prompt"]})) == (1, 0.5)


@pytest.mark.slow
def test_drift_plays_episodes_in_the_runs_environment_even_from_rows_without_a_prompt(tmp_path):
    reward, held_out = LiftReward(), [{"wanted": 7}, {"wanted": 8}, {"wanted": 66}]
    drift = DriftCallback(held_out, samples=2)
    arguments = {"environment_factory": Shop, "reward_funcs": reward, "callbacks": [drift]}
    episode_trainer(tmp_path, LiftGRPOTrainer, ORDERS, held_out[2:], **arguments).train()
    rows = read_rows(tmp_path / "traces/step-000001.jsonl")
    assert [row["annotation"]["correct"] for row in rows] == [False, True, False, False]
    assert rows[0]["prompt"][0]["content"] == " Order 7." and "Done." not in rows[0]["completion"]
    assert [turn["role"] for turn in rows[0]["turns"]] == ["assistant", "tool", "assistant"]


@pytest.mark.slow
def test_drift_offers_the_runs_tools_and_leaves_training_as_it_was(tmp_path):
    def train(*callbacks):
        arguments = {"tools": [multiply], "reward_funcs": LiftReward(), "callbacks": list(callbacks)}
        trainer, prompts = episode_trainer(tmp_path, LiftGRPOTrainer, **arguments), []
        embedding = trainer.model.model.embed_tokens
        embedding.register_forward_pre_hook(lambda _, given: prompts.append(tokenizer(True).decode(given[0][0])))
        trainer.train()
        log = {key: value for key, value in trainer.state.log_history[0].items() if "time" not in key}
        return trainer.batch["completion_ids"].tolist(), log, [text for text in prompts if "4*8+3" in text]

    *alone, _ = train()
    *watched, held_out = train(DriftCallback(HELD, samples=1, temperature=0, max_tokens=3))
    assert watched == alone and held_out and all("multiply" in text for text in held_out)
    assert read_rows(tmp_path / "drift.jsonl")[0]["mean_length"] == 3


def test_drift_samples_through_a_rollout_func_that_has_an_environment(tmp_path):
    drift = DriftCallback([{**HELD[0], "answer": "66"}], samples=2)
    arguments = {"reward_funcs": correctness_reward, "rollout_func": masked(SEARCHES), "callbacks": [drift]}
    episode_trainer(tmp_path, GRPOTrainer, **arguments).train()
    assert read_rows(tmp_path / "drift.jsonl")[0]["accuracy"] == 0.5


@pytest.mark.parametrize("arguments", [{"tools": [multiply]}, {"environment_factory": Shop}])
def test_a_second_look_at_an_episode_is_refused_at_the_start(tmp_path, arguments):
    with pytest.raises(InputError, match="Reconsider cannot run beside"):
        episode_trainer(tmp_path, LiftGRPOTrainer, reward_funcs=LiftReward(), rollout_func=Reconsider(), **arguments)


def test_a_verifier_gets_a_row_for_each_pass_and_the_gate_its_verdicts(tmp_path):
    calls = []

    def says_seven(completions, level, log_extra, **_):
        calls.append((completions, level))
        log_extra("length", list(map(len, completions)))
        return ["7<" in text for text in completions]

    script = [(attempt(1, 0.5), attempt(7, 0.5)), (attempt(7), None), (attempt(7), attempt(1)), (attempt(1), None)]
    args = {"max_steps": 1, "per_device_train_batch_size": 4, "log_completions": True, "num_completions_to_print": 0}
    arguments = {"reward_funcs": LiftReward(correctness=says_seven), "rollout_func": scripted(script)}
    trainer = tiny_trainer(tmp_path, LiftGRPOTrainer, args, [{"prompt": PROBLEM["prompt"], "level": 3}], **arguments)
    trainer.train()
    ((completions, level),) = calls
    assert level == [3] * 6 and all(text.count("<answer>") == 1 for text in completions)
    assert trainer.state.stateful_callbacks["liftrl.second_looks"]["changes"] == [[0, 1], [2, -1]]
    assert list(trainer._logs["extra"]["length"]) == [len(completions[row]) for row in (0, 2, 3, 5)]


def is_long(completions, least, **_):
    return [min(len(each[0]["content"]) / n, 1.0) for each, n in zip(completions, least, strict=True)]


def test_drift_grades_as_the_reward_does_with_no_gold_answer(tmp_path):
    rows = [{"prompt": row["prompt"], "least": 1} for row in tiny_problems(2)]
    held_out = [
        {"prompt": row["prompt"], "least": 10**n} for n, row in zip((0, 6), tiny_problems(2, True), strict=True)
    ]
    reward, hook = LiftReward(correctness=is_long), Reconsider(mode="always", max_tokens=4)

    def wrapped(**arguments):
        return reward(**arguments)

    callbacks = [DriftCallback(held_out, samples=2)]
    tiny_trainer(
        tmp_path, LiftGRPOTrainer, None, rows, reward_funcs=wrapped, rollout_func=hook, callbacks=callbacks
    ).train()
    assert [row["accuracy"] for row in read_rows(tmp_path / "drift.jsonl")] == [0.5, 0.5]
    assert [row["least"] for row in read_rows(tmp_path / "held_out.jsonl")] == [1, 10**6]


def test_the_stock_trainer_refuses_partial_values_beside_a_calibration_term(tmp_path):
    def train(**options):
        reward = LiftReward(correctness=lambda **_: [0.75, 1, 0, 0], **options)
        hook, args = scripted([(attempt(89, 0.5), None)] * 4), {"max_steps": 1, "per_device_train_batch_size": 4}
        return tiny_trainer(tmp_path, None, args, [PROBLEM], reward_funcs=reward, rollout_func=hook).train()

    with pytest.raises(InputError, match="LiftGRPOTrainer"):
        train()
    assert train(variant="outcome").global_step == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", [GRPOTrainer, LiftGRPOTrainer])
def test_a_reward_of_weight_zero_leaves_the_environments_own_paid(tmp_path, kind):
    rows, args = [{"prompt": ROW["prompt"], "wanted": 66}], {"reward_weights": [0.0]}
    arguments = {"environment_factory": Shop, "reward_funcs": LiftReward()}
    trainer = episode_trainer(tmp_path, kind, ORDERS, rows, args=args, **arguments)
    trainer.train()
    assert trainer.batch["advantages"].reshape(2, -1)[:, 0].tolist() == [0.5, -0.5]


def test_a_verifier_is_not_shown_masked_text_as_the_models(tmp_path):
    reward = LiftReward(correctness=lambda completions, **_: ["66" in each[0]["content"] for each in completions])
    trainer = episode_trainer(tmp_path, LiftGRPOTrainer, reward_funcs=reward, rollout_func=masked(SEARCHES))
    trainer.train()
    assert [each.correct for each in trainer.scored.rollouts] == [False, True]


@pytest.mark.slow
def test_an_episode_that_stops_at_a_tool_call_is_cut_off(tmp_path):
    turns = [[call("multiply", a=6, b=11)], [call("multiply", a=1, b=1), "<answer>66</answer>"]]
    args = {"max_tool_calling_iterations": 1}
    trainer = episode_trainer(tmp_path, LiftGRPOTrainer, turns, args=args, tools=[multiply], reward_funcs=LiftReward())
    trainer.train()
    assert [each.rollout.first.cut_off for each in trainer.scored.rollouts] == [True, False]


@pytest.mark.parametrize(("reward_at", "drift_at"), [(0.5, None), (1.0, 0.5)])
def test_drift_asks_the_prompt_and_passes_the_columns_as_training_does(tmp_path, reward_at, drift_at):
    def known(prompts, problem_id, **_):
        return [
            0.6 * (each[-1]["content"] == "How many?" and n in range(9))
            for each, n in zip(prompts, problem_id, strict=True)
        ]

    def row(n):
        prompt = [{"role": "system", "content": f"Table {n}"}, {"role": "user", "content": "How many?"}]
        return {"prompt": prompt, "problem_id": n, "context": f"db {n}", "options": {"timeout": 5}}

    drift = DriftCallback([row(2), row(3)], samples=1, correctness=known, right_at=drift_at)
    reward, args = LiftReward(correctness=known, right_at=reward_at), {"max_steps": 1, "max_completion_length": 4}
    tiny_trainer(tmp_path, LiftGRPOTrainer, args, [row(0), row(1)], reward_funcs=reward, callbacks=[drift]).train()
    assert [(row["prompts"], row["accuracy"]) for row in read_rows(tmp_path / "drift.jsonl")] == [(2, 1), (2, 1)]
