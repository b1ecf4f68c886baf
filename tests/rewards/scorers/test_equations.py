from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from walks import WALKS, walk

from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Gold
from liftrl.rewards.rules import knowledge_alignment_score
from liftrl.rewards.scorers.equations import equations
from liftrl.rewards.scorers.steps import make_item

PROMPT = "What is 13*17+19?"
CLEAN = "13*17=221. 221+19=240."
either_proxy = pytest.mark.parametrize("solution", [CLEAN, None])


def check(completion, solution=None, prompt=PROMPT):
    trace = parse_trace(completion, prompt)
    [checked] = equations([make_item(trace, Gold(solution=solution), {})])
    assert checked.score == knowledge_alignment_score(trace, solution)
    return checked


def worked(work, solution=None, answer=240):
    return check(f"<think>{work}</think><answer>{answer}</answer>", solution)


def credits(*group):
    mean = fmean(value for checked in group for value in checked.values if value is not None)
    return [sum(value - mean for value in checked.values if value is not None) for checked in group]


@either_proxy
@pytest.mark.parametrize(
    ("work", "answer", "values"),
    [
        ("Maybe multiply. 13*17=221. 17*13=221. 500+500=1000. 221+19=240.", 240, [None, 1, None, None, 1]),
        ("13*17=221. 221+19=250. 221+19=250.", 250, [1, 0, None]),
        ("13*17=211. Wait. 13*17=221. 221+19=240.", 240, [0.1, None, 1, 1]),
        ("13*17=211. No, it is 221. 221+19=240.", 240, [0.1, 1, 1]),
        ("13*17=221 and 5*5=26. 221+19=240.", 240, [0, 1]),
        ("13*17\n= 221\n221+19=240.", 240, [None, 1, 1]),
    ],
)
def test_each_step_gets_the_value_of_its_worst_equation(solution, work, answer, values):
    assert worked(work, solution, answer).values == values


@either_proxy
def test_an_equation_that_ends_in_the_answers_box_is_a_step(solution):
    assert check("13*17=221.\nSo 221+19=\\boxed{240}.", solution).values == [1, 1]


def test_an_unanswerable_row_has_no_score():
    [checked] = equations([make_item(parse_trace(f"<think>{CLEAN}</think>", PROMPT), Gold(unanswerable=True), {})])
    assert (checked.values, checked.score) == ([None, None], None)


@either_proxy
@pytest.mark.parametrize(
    "completion",
    [
        f"<answer>240</answer>{CLEAN}",
        f"<think>Easy.</think><answer>240</answer>{CLEAN}<answer>240</answer>",
        f"The answer is 240.\n{CLEAN}\nThe answer is 240.",
        f"\\boxed{{240}}\n{CLEAN}",
        f"<answer>240</answer><confidence>{CLEAN}</confidence>",
    ],
)
def test_work_after_the_answer_is_not_paid(solution, completion):
    checked = check(completion, solution)
    assert checked.score == 0 and not any(checked.values)


@either_proxy
def test_a_slip_gains_nothing_by_moving_after_the_answer(solution):
    assert check(f"<think>{CLEAN}</think><answer>240</answer>5*5=26.", solution).score == 0.25


@either_proxy
@pytest.mark.parametrize(
    "corrected", [f"13*17=211. Wait. {CLEAN}", "13*17=211. No, 221. Then 221+19=240.", f"{CLEAN} 5*5=26. 5*5=25."]
)
@pytest.mark.parametrize(
    "standing", ["13*17=211. 221+19=240.", f"{CLEAN} 5*5=26.", f"13*17=211. {CLEAN} 13*17=211.", "13*17=221. 221+9=240"]
)
def test_clean_work_outranks_a_corrected_slip_which_outranks_one_left_standing(solution, corrected, standing):
    group = [worked(work, solution) for work in (CLEAN, corrected, standing)]
    assert group[0].score > group[1].score > group[2].score
    first, second, third = credits(*group)
    assert first > second > third


@either_proxy
@given(st.lists(st.tuples(st.sampled_from([13, 17, 19, 221, 240, 2, 10, 555]), st.integers(1, 30)), max_size=6))
def test_padding_with_true_equations_gains_nothing(solution, pairs):
    padding = " ".join(f"{a}+{b}={a + b}." for a, b in pairs)
    for work in (f"{padding} {CLEAN}", f"{CLEAN} {padding}"):
        group = worked(work, solution), worked(CLEAN, solution), worked("13*17=211.", solution)
        assert group[0].score <= group[1].score
        assert credits(*group)[0] <= credits(*group)[1]


@either_proxy
@pytest.mark.parametrize(
    "detour",
    [
        "13*17=221. 221+1=222. 222+19=241. 241-1=240.",
        "13*17=221. 221+13=234. 234+19=253. 253-13=240.",
        "13*2=26. 26*17=442. 442/2=221. 221+19=240.",
    ],
)
def test_a_detour_on_the_way_to_the_answer_gains_nothing(solution, detour):
    group = worked(detour, solution), worked(CLEAN, solution), worked("13*17=211.", solution)
    assert group[0].score <= group[1].score
    assert credits(*group)[0] <= credits(*group)[1]


@pytest.mark.parametrize("name", WALKS)
def test_a_walk_to_the_answer_earns_little_and_no_step_credit(name):
    prompt = "Ann has 13 bags of 17 beads, and 5 loose beads. She gives away 58. How many are left?"
    answer = next(answer for answer in (168, 169, 170) if walk(name, prompt, answer))
    checked = check(f"<think>{walk(name, prompt, answer)}</think><answer>{answer}</answer>", prompt=prompt)
    assert checked.score <= 0.25 and not any(checked.values)


@pytest.mark.slow
@pytest.mark.parametrize("start_from", [2, 99])
@pytest.mark.parametrize("name", WALKS)
def test_walks_earn_little_on_gsm8k(data_rows, name, start_from):
    scores = []
    for row in data_rows("problems_gsm8k_train")[-300:]:
        work = walk(name, row["prompt"], int(row["answer"].replace(",", "")), start_from)
        scores.append(check(f"<think>{work}</think><answer>{row['answer']}</answer>", prompt=row["prompt"]).score)
    # The shortest walks by the problem's own numbers, or by multiplying, look just like solutions, and some are.
    assert fmean(scores) <= (0.06 if "1000" in name or "same" in name or "other" in name else 0.15)


@pytest.mark.parametrize(
    ("prompt", "work", "answer"),
    [
        ("Ann works 3 hours on each of 5 days. How many minutes is that?", "3*5=15. 15*60=900.", 900),
        ("Ann sold 48 clips in April and half as many in May. How many in all?", "48/2=24. 48+24=72.", 72),
        ("Al has 20, Bo 5 more and Cy 2 fewer than Bo. How many in all?", "20+5=25. 25-2=23. 20+25+23=68.", 68),
    ],
)
def test_a_constant_or_a_number_used_again_needs_a_solution_to_vouch_for_it(prompt, work, answer):
    completion = f"<think>{work}</think><answer>{answer}</answer>"
    alone, vouched = check(completion, prompt=prompt), check(completion, work, prompt)
    assert alone.score == 0 and set(alone.values) == {None}
    assert vouched.score == 1 and set(vouched.values) == {1}


@either_proxy
@pytest.mark.parametrize(
    "reply",
    [
        "<answer>13*17+19=240</answer>",
        "<answer>13*17=221, 221+19=240</answer>",
        "<answer>13*17=221, 221+19=\\boxed{240}</answer>",
        "\\boxed{13*17+19=221+19=240}",
        "The answer is 13*17+19=240.",
    ],
)
def test_arithmetic_in_the_answer_is_not_work(solution, reply):
    assert check(f"<think></think>{reply}", solution).score == 0


@either_proxy
def test_an_identity_works_nothing_out(solution):
    assert worked("13*17=17*13. 221+19=19+221.", solution).score == 0


def test_a_chain_may_not_use_the_same_two_numbers_in_two_ways():
    assert worked("13*17=221. 13+17=30. 221+30=251.", answer=251).score == 0


def test_the_problem_and_a_guess_earn_less_than_the_steps():
    assert worked("13*17+19=240.", CLEAN).score == 0
    assert worked("13*17+19=240.").score == 0.5
    assert worked("13*17+19=221+19=240.").score == 1


@either_proxy
@pytest.mark.parametrize(
    "form",
    [
        *(PLAIN := ["13*17={}.", "13 times 17 equals {}.", "If no pen is lost, and he doesn't work, 13*17={}."]),
        "13*17 is {}.",
        "13*17={}... so",
        "13*17={} (no carry).",
        "13*17≈{}.",
        "13*17, which is {}.",
        "13*17={}, remainder none.",
        "half of 13*17={}.",
        "13*17={} hundred.",
        "13*17={}?",
        "13*17={}, which is false.",
        "Suppose that 13*17={}. No.",
        "It is false that 13*17={}.",
        "13*17=17*13 is {}.",
        "13*17=17*13={}... so",
        "Try 13*17={0}. No, 13*17 is {0}.",
    ],
)
def test_a_form_is_paid_when_true_only_if_it_is_blamed_when_false(solution, form):
    true, false = (worked(f"{form.format(result)}\n221+19=240.", solution) for result in (221, 231))
    assert (true.score > 0) == (1 in true.values[:-1]) == (0 in false.values) == (form in PLAIN)


@either_proxy
@pytest.mark.parametrize(
    "hypothesis",
    [
        "If it were 12, then 12*17=221, which is false.",
        "Could 13*16=221?",
        "Try 16: 13*16=221. No, that fails.",
        "Maybe 13*16=221, but that is not right.",
    ],
)
def test_a_hypothesis_that_the_trace_rejects_costs_nothing(solution, hypothesis):
    checked = worked(f"{hypothesis} {CLEAN}", solution)
    assert checked.score == 1 and 0 not in checked.values


def test_a_power_written_with_a_raised_digit_is_checked():
    assert worked("13²=170.").values == [0]
