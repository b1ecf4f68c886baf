import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftrl.rewards import InputError, JudgeConfig, LiftReward, correctness_reward, parse_trace
from liftrl.rewards.scoring.rollout import ROLLOUT_COLUMN, Pass, Rollout

PROMPT = "What is 12*7+5?"
SOLUTION = "12*7=84. 84+5=89."
HEDGES = ["I am not sure. ", "Hmm, maybe. ", "Wait, let me reconsider. ", "Alternatively, I could be wrong. "]
FARMED = ["12+7=19. ", "12-5=7. ", "7*5=35. ", "5*1=5. ", "2+2=4. ", "12+5=17. ", "89+1=90. 90-1=89. "]
work = st.lists(st.sampled_from(["12*7=84. ", "84+5=89. ", "12*7=82. ", *HEDGES, *FARMED]), max_size=6).map("".join)
confidences = st.none() | st.integers(0, 100).map(lambda percent: percent / 100)


def trace(thinking=SOLUTION, answer=89, confidence=0.8):
    stated = "" if confidence is None else f"<confidence>{confidence}</confidence>"
    return f"<think>{thinking}</think><answer>{answer}</answer>{stated}"


def rewards(*completions, reward=None, **columns):
    count = len(completions)
    columns = {"answer": "89", **columns}
    repeated = {
        name: value if callable(value) or name == "trainer_state" else [value] * count
        for name, value in columns.items()
    }
    return (reward or LiftReward())(prompts=[PROMPT] * count, completions=list(completions), **repeated)


def new_state():
    return SimpleNamespace(stateful_callbacks={})


@pytest.mark.parametrize(
    ("variant", "right", "wrong"),
    [
        ("lift", 1 + 0.3 * 0.803 + 0.796 * 0.96, 0.796 * 0.36),
        ("outcome", 1, 0),
        ("brier", 1.96, 0.36),
        ("surface", 1, 0),
    ],
)
def test_each_variant_follows_its_formula(variant, right, wrong):
    got = rewards(trace(), trace(answer=90), reward=LiftReward(variant=variant, weights="paper"), solution=SOLUTION)
    assert got == pytest.approx([right, wrong])


def test_chat_and_plain_completions_score_alike():
    thinking = {"role": "assistant", "reasoning_content": SOLUTION, "content": trace().split("</think>")[1]}
    plain, chat, parsed = rewards(trace(), [{"role": "assistant", "content": trace()}], [thinking])
    assert plain == chat == parsed


@given(work, work, confidences, confidences, st.sampled_from([None, SOLUTION]), st.sampled_from([0, 0.2]))
def test_any_right_answer_outranks_any_wrong_one(one, other, sure, other_sure, solution, penalty):
    reward = LiftReward(hedge_penalty=penalty)
    right, wrong = rewards(trace(one, 89, sure), trace(other, 90, other_sure), reward=reward, solution=solution)
    assert right > wrong


@given(
    work, st.lists(st.sampled_from(HEDGES + FARMED), min_size=1, max_size=6), st.sampled_from([89, 90]), st.booleans()
)
def test_hedging_cue_words_and_farmed_equations_never_raise_the_reward(thinking, padding, answer, has_solution):
    padded = thinking + "".join(padding)
    plain, more = rewards(trace(thinking, answer), trace(padded, answer), solution=SOLUTION if has_solution else None)
    assert more <= plain


@given(st.integers(0, 20), st.sampled_from(["lift", "brier"]))
def test_honest_confidence_maximises_the_expected_reward(twentieths, variant):
    chance, reward = twentieths / 20, LiftReward(variant=variant)

    def expected(confidence):
        right, wrong = rewards(trace(confidence=confidence), trace(answer=1, confidence=confidence), reward=reward)
        return chance * right + (1 - chance) * wrong

    assert max([None, *(step / 20 for step in range(21))], key=expected) == chance


def test_confidence_without_an_answer_earns_nothing_and_an_answer_without_one_keeps_its_point():
    assert rewards("<think>No idea.</think><confidence>0</confidence>", trace("", confidence=None), "") == [0, 1, 0]


def test_surface_pays_for_hedging_only_beside_a_right_answer():
    doubting = "I am not sure. " + SOLUTION
    got = rewards(trace(doubting), trace(doubting, answer=1), reward=LiftReward(variant="surface"))
    assert got == pytest.approx([1.3, 0])


def test_the_first_hedge_is_free_and_repeats_cost_up_to_the_penalty():
    reward = LiftReward(variant="outcome", hedge_penalty=0.2)
    got = rewards(*(trace("I am not sure. " * count) for count in (0, 1, 2, 5, 50)), reward=reward)
    assert got == pytest.approx([1, 1, 0.95, 0.8, 0.8])


def test_self_awareness_is_paid_only_where_information_is_really_missing():
    abstaining = trace("The value of x is not given.", "not enough information", None)
    assert rewards(abstaining, answer=None, unanswerable=True) == pytest.approx([1 + 0.3 * 0.527])
    assert rewards(abstaining) == [0]


def test_progress_on_a_puzzle_earns_less_than_solving_it():
    board = "......" "......" "AA.B.." "...B.." "......" "......"  # fmt: skip
    moves = (trace("", answer, None) for answer in ("Bv1,A>4", "Bv1,A>1", "A>4"))
    solved, started, illegal = rewards(
        *moves, reward=LiftReward(partial_credit=0.2), answer=None, task="rush_hour", board=board
    )
    assert solved == 1 > 0.2 > started > illegal == 0


def test_an_unreadable_gold_answer_is_named_and_not_scored(caplog):
    assert rewards(trace(), answer="") == [None]
    assert "What is 12*7+5?" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece", ["<think>", "</think><answer>", "\\boxed{", "9^", "<confidence>", "1+1=2. ", "\ud800\0"]
)
def test_no_completion_gives_a_reward_that_is_not_a_number(piece):
    with ThreadPoolExecutor(1) as pool:
        (value,) = pool.submit(rewards, piece * (300_000 // len(piece))).result()
    assert math.isfinite(value)


def test_each_term_is_logged_and_the_table_adds_up():
    metrics, table = {}, {}
    tower = trace(answer="9^{9^{9^{9}}}")
    got = rewards(trace(), tower, log_metric=metrics.__setitem__, log_extra=table.__setitem__)
    terms = [values for name, values in table.items() if name.startswith("term/")]
    assert [sum(row) for row in zip(*terms, strict=True)] == pytest.approx(got)
    assert (metrics["lift/term/outcome"], metrics["lift/timeouts"]) == (0.5, 1)
    assert (metrics["lift/weight/knowledge_alignment"], metrics["lift/weight/self_awareness"]) == (0, 0.527)


def test_a_batch_is_scored_with_the_weight_from_before_it():
    reward, state = LiftReward(priors={"knowledge_alignment": 0.803}), new_state()
    batch = (trace(answer=90), trace("", 89))  # Aligned and wrong, unaligned and right: Sxy = −0.5, Sxx = 0.5.
    first = rewards(trace(), reward=reward, solution=SOLUTION)
    rewards(*batch, reward=reward, solution=SOLUTION, trainer_state=state)
    weight = (8.03 - 0.5) / 10.5
    assert reward.weights["knowledge_alignment"] == pytest.approx(weight)
    later = rewards(trace(), *batch, reward=reward, solution=SOLUTION, trainer_state=state)
    assert first[0] - later[0] == pytest.approx(0.3 * (0.803 - weight))


@pytest.mark.parametrize(("stored", "prior"), [({"format_version": 2}, 0.803), ({"paper_priors": False}, 0)])
def test_an_online_weight_starts_at_0_but_a_stored_run_keeps_the_prior_that_it_began_with(stored, prior):
    state = new_state()
    sums = {"knowledge_alignment": [2, 10]}
    state.stateful_callbacks["liftrl.lift_reward"] = {"format_version": 3, "sums": sums, **stored}
    for _ in range(2):  # The second resume reads what the first one stored.
        rewards(trace(), reward=(reward := LiftReward()), trainer_state=state)
        assert reward.weights == pytest.approx({"knowledge_alignment": (10 * prior + 2) / 20, "self_awareness": 0.527})


def test_a_loop_that_gives_no_state_is_told_once_that_nothing_is_learned(caplog):
    reward = LiftReward()
    for _ in range(20):
        rewards(trace(), reward=reward)
    assert len(caplog.messages) == 1 and "knowledge_alignment is never paid" in caplog.text


def test_calls_outside_training_and_fixed_weights_learn_nothing():
    batch = (trace(answer=90), trace("", 89))
    alone, fixed = LiftReward(priors={"knowledge_alignment": 0.803}), LiftReward(weights="paper")
    rewards(*batch, reward=alone, solution=SOLUTION)
    rewards(*batch, reward=fixed, solution=SOLUTION, trainer_state=new_state())
    assert alone.weights == fixed.weights == {"knowledge_alignment": 0.803, "self_awareness": 0.527}


def test_weights_come_from_an_audit_within_prompt_first_and_clipped(tmp_path):
    behaviors = {
        "knowledge_alignment": {"lift": 0.9, "within_prompt_lift": 0.4},
        "self_awareness": {"lift": -0.2, "within_prompt_lift": None},
    }
    (tmp_path / "audit.json").write_text(json.dumps({"behaviors": behaviors}))
    assert LiftReward(weights=tmp_path / "audit.json").weights == {"knowledge_alignment": 0.4, "self_awareness": 0}


def two_passes(first, second):
    return Rollout(Pass(parse_trace(first, PROMPT), (0, 1)), Pass(parse_trace(second, PROMPT), (2, 3)))


def test_a_second_try_pays_nothing_on_average_on_the_stock_trainer():
    reward, state = LiftReward(variant="outcome"), new_state()
    mended = {ROLLOUT_COLUMN: two_passes(trace(answer=1), trace())}
    assert rewards("unread", reward=reward, trainer_state=state, **mended) == [0.5]
    assert rewards("unread", reward=reward, trainer_state=state, **mended) == [0]


def test_correctness_reward_takes_the_last_pass_and_counts_the_change():
    metrics = {}
    passes = {ROLLOUT_COLUMN: [two_passes(trace(answer=1), trace())]}
    assert correctness_reward([PROMPT], ["unread"], ["89"], log_metric=metrics.__setitem__, **passes) == [1]
    assert (metrics["reconsider/wrong_to_right"], metrics["reconsider/right_to_wrong"]) == (1, 0)


class FlakyJudge:
    config = JudgeConfig(model="flaky", max_outage_steps=2)
    last_error = "It failed."

    def knowledge_alignment(self, traces, images=None):
        return [None if "outage" in each.text else True for each in traces]


def test_a_judge_failure_drops_the_term_for_its_whole_group_only():
    completions = [trace("", confidence=None), trace("outage", confidence=None)] + [trace("", confidence=None)] * 2
    got = LiftReward(judge=FlakyJudge(), weights="paper")(
        prompts=["a", "a", "b", "b"], completions=completions, answer=["89"] * 4
    )
    assert got == pytest.approx([1, 1, 1 + 0.3 * 0.803, 1 + 0.3 * 0.803])


def test_only_a_lasting_outage_stops_the_run():
    reward, state = LiftReward(judge=FlakyJudge()), new_state()
    for thinking in ("outage", "outage", "", "outage", "outage"):
        rewards(trace(thinking), reward=reward, trainer_state=state)
    with pytest.raises(InputError, match="3 batches in a row"):
        rewards(trace("outage"), reward=reward, trainer_state=state)


def test_the_reward_pickles_and_has_a_name():
    copy = pickle.loads(pickle.dumps(LiftReward(beta=0.1)))
    assert (copy.__name__, copy.config.beta) == ("lift_reward", 0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "breir"}, "Did you mean brier"),
        ({"wieghts": "paper"}, "Did you mean reward.weights"),
        ({"weights": "missing.json"}, "missing.json cannot be read"),
        ({"paid": ["uncertainty_acknowledgment"]}, "words alone"),
        ({"hedge_penalty": 0.5}, "could outrank"),
        ({"beta": float("nan")}, "must be a number"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        LiftReward(**options)
