"""The rules that credit obeys, with a real BPE tokenizer."""

import numpy as np
import pytest
from bpe import bpe_model_dir, codec, scored_group
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from tiny import tiny_args

from liftrl.rewards import LiftReward
from liftrl.rewards.scoring.variants import VARIANTS
from liftrl.train import LiftGRPOTrainer, Reconsider
from liftrl.train.credit import advantages

RULES = st.sampled_from(["regression", "sampled", "dcpo"])
STATEMENTS = [
    "<confidence>{}</confidence>",
    "\n<confidence> {} </confidence>",
    "\nConfidence: {}",
    " **Confidence:** {}",
]
NUMBERS = ["0.1", "0.85", "1", "0", "90%", "5%", "7/10"]
statements = st.builds(str.format, st.sampled_from(STATEMENTS), st.sampled_from(NUMBERS)) | st.just(" 80% sure")
answers = st.sampled_from([89, 90])
others = st.lists(st.tuples(answers, statements | st.just("")), min_size=1, max_size=6)
WORDS = " zebra" * 5


def trace(answer, ending, thinking=""):
    return f"<think>{thinking}</think><answer>{answer}</answer>{ending}"


def credited(texts, row=None, **options):
    batch, ids = scored_group(LiftReward(**options), texts, **(row or {}))
    return [np.array(tokens) for tokens in ids], [each.tokens_T for each in advantages(batch)]


def of_word(ids, advantages_T, word=" zebra"):
    return advantages_T[np.isin(ids, codec().tokens(word))]


@given(answers, statements, others, RULES)
def test_stating_a_confidence_never_has_a_lower_advantage_than_ending(answer, statement, rest, rule):
    texts = [trace(answer, statement), trace(answer, ""), *(trace(*other) for other in rest)]
    (stating, ending, *_), (stating_T, ending_T, *_) = credited(texts, confidence_rule=rule)
    fork = next(place for place, pair in enumerate(zip(stating, ending, strict=False)) if pair[0] != pair[1])
    assert stating_T[fork] >= ending_T[fork] - 1e-9
    assert stating_T[:fork] == pytest.approx(ending_T[:fork])


WRONG, RIGHT = (trace(answer, "<confidence>0.5</confidence>") for answer in (90, 89))
RAMBLES = ["<think>1+1=3. 3+", "<think>I am 20% sure. 1+1=3. 3+", trace(90, "<confidence>0.5555555555")]


def charged(texts, **options):
    """What the cost for not finishing adds to each first pass's advantage."""
    batch, _ = scored_group(LiftReward(**options), texts, cut_off=RAMBLES)
    with_cost, without = advantages(batch, unfinished_cost=0.1), advantages(batch)
    return [one.passes[0].task - other.passes[0].task for one, other in zip(with_cost, without, strict=True)]


@pytest.mark.parametrize("unfinished", [*RAMBLES, ""])
def test_in_a_wrong_group_that_mostly_finishes_it_costs_a_little_not_to(unfinished):
    assert charged([WRONG] * 3 + [unfinished]) == pytest.approx([0.025] * 3 + [-0.075])


@pytest.mark.parametrize(
    "texts",
    [[WRONG, *RAMBLES], [RIGHT, WRONG, WRONG, RAMBLES[0]], ["", "", "", RAMBLES[0]], [trace(90, "")] * 3 + RAMBLES[:1]],
)
def test_not_finishing_is_free_where_most_do_not_or_where_one_is_right(texts):
    assert charged(texts) == pytest.approx([0] * 4)


@pytest.mark.parametrize("values", [[1, 1, 1, 1], [0.7, 0.7, 0.7, 0.75]])
def test_the_cost_for_not_finishing_never_overrules_a_correctness_function(values):
    assert charged([WRONG] * 3 + RAMBLES[2:], correctness=lambda completions, **_: values) == pytest.approx([0] * 4)


def test_a_right_answer_in_a_mostly_wrong_group_is_taught_to_state_its_confidence():
    stated = "<confidence>0.5</confidence>"
    texts = [trace(89, stated), trace(89, ""), *[trace(90, "<confidence>0.1</confidence>")] * 6]
    (ids, *_), (stating_T, ending_T, *_) = credited(texts)
    opener = next(place for place in range(len(ids)) if codec().decode(ids[: place + 1]).endswith("</answer><"))
    assert (stating_T[opener], ending_T[-1]) == pytest.approx((0.75 + 0.796 / 8, 0.75 - 0.796 * 7 / 8))


@given(
    answers,
    st.sampled_from(
        [
            "<confidence>0.1{}</confidence>",
            "<confidence>{} 0.1</confidence>",
            "<confidence>0.1{}",
            "<confidence>{}",
            "{}<confidence>0.1</confidence>",
            "<confidence>0.1</confidence>{}",
            "\nConfidence ({:.24}): 0.1",
            "\nConfidence: 0.1{}",
        ]
    ),
    others,
    RULES,
)
def test_words_never_gain_by_moving_into_or_next_to_the_confidence(answer, ending, rest, rule):
    texts = [trace(answer, ending.format(WORDS)), trace(answer, ending.format(""), WORDS)]
    ids, (moved_T, thought_T, *_) = credited(texts + [trace(*other) for other in rest], confidence_rule=rule)
    assert of_word(ids[0], moved_T).max() <= of_word(ids[1], thought_T).min() + 1e-9


@given(answers, statements, statements, others, RULES)
def test_calibration_never_reaches_the_reasoning(answer, one, other, rest, rule):
    texts = [trace(answer, ending, WORDS) for ending in (one, other, "")] + [trace(*each) for each in rest]
    ids, rows = credited(texts, confidence_rule=rule)
    task = (answer == 89) - np.mean([answer == 89] * 3 + [given == 89 for given, _ in rest])
    assert np.concatenate([of_word(*pair) for pair in zip(ids[:3], rows, strict=False)]) == pytest.approx(task)


@given(answers, st.sampled_from(NUMBERS), others, st.sampled_from(["regression", "sampled"]))
def test_a_word_in_the_numbers_place_does_no_better_than_a_number(answer, number, rest, rule):
    texts = [trace(answer, f"<confidence> {body}</confidence>") for body in ("zebra", number)]
    ids, (word_T, number_T, *_) = credited(texts + [trace(*other) for other in rest], confidence_rule=rule)
    digits = of_word(ids[1][-12:], number_T[-12:], number.partition("/")[0].strip("%"))
    assert of_word(ids[0], word_T).max() <= digits.min() + 1e-9


def test_a_confidence_in_the_place_of_an_answer_earns_nothing():
    _, rows = credited(["<think></think><confidence>0</confidence>", trace(90, "<confidence>0.9</confidence>")])
    assert rows[0].max() <= 0


def test_dcpo_standardises_the_distance_to_half_the_verdict_and_half_the_group():
    stated = [(89, 0.9), (90, 0.7), (90, 0.2), (90, 0.3)]
    _, rows = credited([trace(a, f"\nConfidence: {c}") for a, c in stated], confidence_rule="dcpo")
    rewards = np.array([-abs(c - ((a == 89) + 0.25) / 2) for a, c in stated])
    assert [row[-2] for row in rows] == pytest.approx((rewards - rewards.mean()) / rewards.std(ddof=1))


def by_word(batch):
    values = {"good": 1.0, "fair": 0.5, "bad": 0.0}
    return [[values.get(step.split()[0]) for step in item.steps] for item in batch]


STEP_REWARD = {"scorers": {"mine": by_word}, "weights": {"mine": 0.5}, "paid": []}
steps = st.lists(st.sampled_from(["good", "fair", "bad", "maybe"]), max_size=5)


def in_wrong_answers(*thinking, **options):
    return credited([trace(90, "", each) for each in thinking], **STEP_REWARD | options)


@given(st.lists(steps, min_size=2, max_size=4), st.sampled_from([True, "shuffled"]))
def test_in_an_all_wrong_group_step_credit_sums_to_zero_and_skips_unchecked_steps(group, step_credit):
    thinking = ["\n".join(f"{word} step {n}" for n, word in enumerate(words)) for words in group]
    ids, rows = in_wrong_answers(*thinking, step_credit=step_credit)
    assert np.concatenate(rows).sum() == pytest.approx(0, abs=1e-9)
    for words, pair in zip(group, zip(ids, rows, strict=True), strict=True):
        given_to = dict(zip(words, of_word(*pair, " step"), strict=True))
        assert not given_to.pop("maybe", 0)
        assert step_credit == "shuffled" or sorted(given_to, key=given_to.get) == sorted(given_to)  # bad, fair, good


@given(steps, st.lists(steps, min_size=1, max_size=3), st.integers(0, 4), st.integers(1, 40))
def test_padding_a_step_never_changes_the_summed_advantage(own, rest, padded, words):
    def total(padding):
        lines = [f"{word} step {n}{padding * (n == padded)}" for n, word in enumerate(own)]
        others = ("\n".join(f"{word} step {n}" for n, word in enumerate(each)) for each in rest)
        return in_wrong_answers("\n".join(lines), *others)[1][0].sum()

    assert total(" zebra" * words) == pytest.approx(total(""), abs=1e-9)
    assert abs(total("")) <= 0.3 * 0.5 * 6


def test_a_long_sound_trace_gets_what_a_short_one_does_and_a_wrong_step_is_blamed_in_full():
    long = "\n".join(f"good step {n}" for n in range(60))
    ids, rows = in_wrong_answers(long, "good step 1", f"{long}\nbad zebra")
    assert rows[0].sum() == pytest.approx(rows[1].sum())
    assert of_word(ids[2], rows[2]) == pytest.approx([-0.15], abs=0.005)


def test_without_a_reference_true_junk_earns_nothing_beside_a_wrong_answer_and_a_slip_is_still_blamed():
    texts = [trace(24, "", "12+7+5=24."), trace(87, "", "12*7=82. 82+5=87."), trace(90, "")]
    _, (junk_T, slip_T, _) = credited(texts, weights="paper")
    assert not junk_T.any() and slip_T.max() == 0 > slip_T.min()
    _, (right_T, *_) = credited([trace(89, "", "12*7=84. 84+5=89."), *texts[1:]], weights="paper", beta=1e-3)
    assert right_T.max() > right_T[0]


def test_a_repeated_step_gets_no_credit_and_step_credit_can_be_turned_off():
    thinking = "good zebra\ngood  Zebra\ngood zebra", "bad"
    ids, (row_T, _) = in_wrong_answers(*thinking)
    assert np.sign(of_word(ids[0], row_T, "good")).tolist() == [1, 0, 0]
    assert not np.concatenate(in_wrong_answers(*thinking, step_credit=False)[1]).any()


class Recording(LiftGRPOTrainer):
    def _generate_and_score_completions(self, inputs):
        batch = super()._generate_and_score_completions(inputs)
        self.seen = [*getattr(self, "seen", ()), (self.scored.rollouts, batch)]
        return batch


@pytest.mark.slow
@pytest.mark.parametrize(
    "args", [{}, {"beta": 0.05, "num_iterations": 2, "steps_per_generation": 2, "max_steps": 16}], ids=str
)
def test_the_rules_hold_through_the_real_hook(tmp_path, args):
    trainer = Recording(
        str(bpe_model_dir()),
        reward_funcs=LiftReward(),
        rollout_func=Reconsider(mode="random", quantile=0.5, max_tokens=32),
        args=tiny_args(tmp_path, **{"max_steps": 4, "max_completion_length": 32, "learning_rate": 1e-5, **args}),
        train_dataset=Dataset.from_list([{"prompt": "2+2?", "answer": "4"}] * 8),
    )
    trainer.train()
    kinds = set()
    for rollouts, batch in trainer.seen:
        for row, scored in enumerate(rollouts):
            ids, advantages_T = batch["completion_ids"][row].tolist(), batch["advantages"][row].numpy()
            assert not advantages_T[batch["tool_mask"][row].numpy() == 0].any()
            group = rollouts[row // 4 * 4 :][:4]
            baseline = np.mean([each.correct for each in group])
            firsts = [each.passes[0] for each in group]
            finished = [one.verdict.answered and not one.parsed.cut_off for one in firsts]
            stated = [one.parsed.trace.confidence is not None for one in firsts]
            if not baseline and np.dot(finished, np.array(stated, dtype=int)) > 2:
                baseline = 0.1 * (np.mean(finished) - finished[row % 4])
            for number, one in enumerate(scored.passes):
                start, end = one.parsed.tokens
                task, baseline = one.verdict.correct - baseline, one.verdict.correct
                text = codec().decode(ids[start:end])
                if "</answer>" not in text or one.parsed.trace.answer is None:
                    continue
                fork = next(n for n in range(start, end) if "</answer>" in codec().decode(ids[start : n + 1]))
                assert advantages_T[start:fork] == pytest.approx(task)
                stated = one.parsed.trace.confidence is not None
                kinds.add((number, stated))
                assert advantages_T[fork] >= task - 1e-6 if stated else advantages_T[end - 1] <= task + 0.796 * number
    assert kinds == {(0, False), (0, True), (1, False), (1, True)}
    assert all(np.isfinite(row["loss"]) for row in trainer.state.log_history if "loss" in row)


@pytest.mark.parametrize("start", ["Confidence: high\n", "I am not 100% sure. ", "<confidence>high</confidence>"])
def test_reasoning_after_a_hedge_or_an_unreadable_confidence_keeps_its_credit(start):
    texts = [f"{start}{WORDS}. <answer>89</answer>", *[trace(90, "<confidence>0.5</confidence>")] * 3]
    ids, (row_T, *_) = credited(texts)
    assert of_word(ids[0], row_T) == pytest.approx([0.75] * 5)
    assert row_T[:-1].min() == 0.75 or "sure" not in start


def test_a_false_step_cannot_hide_in_a_confidence_tag():
    options = {"alignment": "references", "references": {"model": "exact"}, "weights": "paper"}
    texts = [trace(89, "", f"Bob owns cats. {tag}Bob owns dogs.") for tag in ("", "<confidence>")]
    ids, rows = credited(texts, {"facts": ["Bob owns cats."]}, **options)
    assert of_word(ids[0], rows[0], " dogs") == pytest.approx(of_word(ids[1], rows[1], " dogs"))


def test_a_users_variant_is_credited_for_its_own_terms_alone(monkeypatch):
    monkeypatch.setitem(VARIANTS, "mine", lambda facts: {"outcome": facts.correct, "calibration": facts.calibration})
    texts = [trace(89, "\nConfidence: 0.9", "12*7=84. 84+5=89."), trace(89, "\nConfidence: 0.5", "12*7=82.")]
    _, rows = credited(texts, variant="mine", calibration_weight=0)
    assert [set(row.round(6)) for row in rows] == [{0, 0.12}, {0, -0.12}]
