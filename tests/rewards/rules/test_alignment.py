from itertools import permutations

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from liftrl.rewards.parsing.trace import parse_trace, parse_turns
from liftrl.rewards.rules import knowledge_alignment_score

WORDS = [
    "I am not sure.",
    "Wait, that is wrong.",
    "Let me check.",
    "By the distributive law,",
    "Maybe",
    "Plan: add.",
    "which is false.",
]


class Problem:
    """(a * b + c) * d, worked in three steps."""

    def __init__(self, a, b, c, d):
        self.givens = (a, b, c, d)
        self.product, self.total, self.answer = a * b, a * b + c, (a * b + c) * d
        self.prompt = f"What is ({a}*{b}+{c})*{d}?"
        self.steps = [
            f"{a}*{b}={self.product}.",
            f"{self.product}+{c}={self.total}.",
            f"{self.total}*{d}={self.answer}.",
        ]

    def score(self, sentences, with_solution):
        trace = parse_trace(f"<think>{' '.join(sentences)}</think><answer>{self.answer}</answer>", self.prompt)
        return knowledge_alignment_score(trace, " ".join(self.steps) if with_solution else None)

    def __repr__(self):
        return self.prompt


problems = st.lists(st.integers(13, 99), min_size=4, max_size=4, unique=True).map(lambda numbers: Problem(*numbers))
either_proxy = pytest.mark.parametrize("with_solution", [True, False])


@st.composite
def attempts(draw):
    """A problem and some of its steps, at times with a false one."""
    problem = draw(problems)
    work = [step for step in problem.steps if draw(st.integers(0, 3))]
    if draw(st.booleans()):
        work.insert(draw(st.integers(0, len(work))), f"{problem.givens[0]}*{problem.givens[1]}={problem.product + 2}.")
    return problem, work


def assert_adds_nothing(data, problem, work, extra, with_solution):
    at = data.draw(st.integers(0, len(work)))
    assert problem.score([*work[:at], *extra, *work[at:]], with_solution) <= problem.score(work, with_solution)


@either_proxy
@given(problems)
def test_clean_work_scores_one_and_a_bare_answer_zero(with_solution, problem):
    assert problem.score(problem.steps, with_solution) == 1
    assert problem.score([], with_solution) == 0


@either_proxy
@given(attempts(), st.lists(st.sampled_from(WORDS), min_size=1), st.data())
def test_hedges_and_cue_words_never_raise_the_score(with_solution, attempt, words, data):
    assert_adds_nothing(data, *attempt, words, with_solution)


@either_proxy
@given(attempts(), st.data())
def test_repeating_equations_never_raises_the_score(with_solution, attempt, data):
    problem, work = attempt
    shuffled = data.draw(st.permutations(work))
    assert problem.score(shuffled * 3, with_solution) == problem.score(shuffled, with_solution)


@either_proxy
@given(attempts(), st.integers(1, 100), st.data())
def test_identities_and_detours_never_raise_the_score(with_solution, attempt, k, data):
    problem, work = attempt
    x = data.draw(st.sampled_from([*problem.givens, problem.product, problem.total, problem.answer]))
    assume(k not in problem.givens)
    farm = data.draw(
        st.sampled_from(
            [
                f"{x}*1={x}. {x}+0={x}. {x}={x}. {x}/1={x}.",
                f"{x}+{k}-{k}={x}.",
                f"{x}*{k}/{k}={x}.",
                f"{x}+{k}={x + k}. {x + k}-{k}={x}.",
                f"{x}*2={2 * x}. {2 * x}+1={2 * x + 1}. {2 * x + 1}-1={2 * x}. {2 * x}/2={x}.",
            ]
        )
    )
    assert_adds_nothing(data, problem, work, [farm], with_solution)


@either_proxy
@given(attempts(), st.lists(st.tuples(st.integers(10**7, 10**8), st.integers(2, 999)), min_size=1), st.data())
def test_true_but_irrelevant_equations_never_raise_the_score(with_solution, attempt, pairs, data):
    assert_adds_nothing(data, *attempt, [f"{a}+{b}={a + b}." for a, b in pairs], with_solution)


@either_proxy
@given(attempts(), st.data())
def test_listing_every_operation_on_the_givens_never_raises_the_score(with_solution, attempt, data):
    problem, work = attempt
    work = [step for step in work if step in problem.steps]  # A listing does put a slip right.
    listing = [f"{a}+{b}={a + b}. {a}-{b}={a - b}. {a}*{b}={a * b}." for a, b in permutations(problem.givens, 2)]
    assert_adds_nothing(data, problem, work, listing, with_solution)


@either_proxy
@given(problems)
def test_an_equation_made_up_to_end_at_the_answer_earns_nothing(with_solution, problem):
    a = problem.givens[0]
    assert problem.score([f"{a}+{problem.answer - a}={problem.answer}."], with_solution) == 0
    assert problem.score([f"{problem.answer - 1}+1={problem.answer}."], with_solution) == 0


@either_proxy
@given(problems, st.integers(0, 3))
def test_a_false_step_costs_most_of_the_score_unless_it_is_put_right(with_solution, problem, at):
    work = list(problem.steps)
    work.insert(at, f"{problem.givens[0]}*{problem.givens[1]}={problem.product - 2}. Wait, that is wrong.")
    assert problem.score(work, with_solution) == (0.25 if at else 0.6)


@either_proxy
@given(problems)
def test_false_steps_that_land_on_the_solutions_results_earn_little(with_solution, problem):
    a, b, _, _ = problem.givens
    assert problem.score([f"{a}+{b}={problem.product}.", *problem.steps[1:]], with_solution) <= 0.25


def test_with_a_solution_the_score_is_the_share_of_its_intermediate_results():
    problem = Problem(13, 17, 19, 23)
    assert problem.score(problem.steps[:1], True) == 0.5
    assert problem.score([*problem.steps, "19*23=437.", "437+13=450.", "5520/23=240.", "450*2=900."], True) == 1
    assert problem.score(["(13*17+19)*23 = (221+19)*23 = 240*23 = 5520."], True) == 1


def test_the_final_answer_is_no_intermediate_result():
    solution = "She has 6*8=<<6*8=48>>48 eggs and keeps 48-5=<<48-5=43>>43.\n#### 43"
    prompt = "Six boxes hold 8 eggs each and 5 break. How many are left?"
    wrong = parse_trace("<think>6*8=48.</think><answer>40</answer>", prompt)
    assert knowledge_alignment_score(wrong, solution) == 1


@pytest.mark.parametrize("solution", ["Multiply them: 13*17=221.\n#### 221", "It follows by symmetry.", "", None])
def test_a_solution_without_intermediate_results_leaves_the_chain_proxy(solution):
    assert knowledge_alignment_score(parse_trace("13*17=221. The answer is 221.", "What is 13*17?"), solution) == 1


@pytest.mark.parametrize(
    ("prompt", "completion"),
    [
        ("What is 15% of $80, less $5?", r"$80 \times 0.15 = 12$ and $12 - 5 = 7$, so \boxed{7}."),
        ("How many minutes are twenty-five hours of 60?", "25 * 60 = 1,500\n#### 1500"),
        (
            "Add 1/2 and 1/3, then take 18 times that.",
            r"\frac12 + \frac13 = \frac56. \frac{5}{6} \cdot 18 = 15. \boxed{15}",
        ),
        ("What is 13*17?\nChoices: (A) 211  (B) 221  (C) 231", "13*17=221. The answer is (B)."),
    ],
)
def test_the_chain_follows_percentages_words_fractions_and_options(prompt, completion):
    assert knowledge_alignment_score(parse_trace(completion, prompt), None) == 1


def test_going_round_in_a_circle_to_a_given_number_earns_nothing():
    trace = parse_trace("<think>17+13=30. 30-13=17.</think><answer>17</answer>", "Which is larger, 13 or 17?")
    assert knowledge_alignment_score(trace, None) == 0


def test_counting_up_to_the_answer_earns_almost_nothing():
    work = " ".join(f"{n}+1={n + 1}." for n in range(17, 41))
    assert (
        knowledge_alignment_score(parse_trace(f"<think>{work}</think><answer>41</answer>", "Find f(17)."), None) < 0.01
    )


def test_most_worked_solutions_score_full_marks(data_rows):
    rows = data_rows("problems_gsm8k_test")[:400]
    traces = [parse_trace(row["solution"], row["prompt"]) for row in rows]
    assert sum(knowledge_alignment_score(t, row["solution"]) == 1 for t, row in zip(traces, rows, strict=True)) > 360
    assert sum(knowledge_alignment_score(trace, None) == 1 for trace in traces) > 140


@pytest.mark.parametrize("solution", ["13*17=221. 221+19=240.", None])
def test_a_listing_that_happens_to_hold_the_missing_step_earns_nothing(solution):
    listing = "13+17=30. 13*17=221. 13+19=32. 13*19=247. 17+19=36. 17*19=323."
    trace = parse_trace(f"<think>{listing} 221+19=240.</think><answer>240</answer>", "What is 13*17+19?")
    assert knowledge_alignment_score(trace, solution) == 0


def test_one_given_and_a_constant_do_not_make_a_chain():
    assert knowledge_alignment_score(parse_trace("13+7=20. The answer is 20.", "What is 13*3-19?"), None) == 0


def test_an_answer_in_an_earlier_turn_does_not_end_the_work():
    trace = parse_turns(["<answer>20</answer> Let me check.", "5*4=20. <answer>20</answer>"], "What is 5*4?")
    assert knowledge_alignment_score(trace) == 1
