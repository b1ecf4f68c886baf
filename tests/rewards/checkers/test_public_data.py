import pytest

from liftrl.rewards.checkers import check, gold_from_row
from liftrl.rewards.parsing.trace import parse_trace


def graded(rows):
    traces = [parse_trace(row["completion"], row["prompt"]) for row in rows]
    return [(row, trace, check(trace, gold_from_row(row)).correct) for row, trace in zip(rows, traces, strict=True)]


@pytest.mark.parametrize("name", ["verdicts_gsm8k", "groups_amc23_rl", "mcq_aqua"])
def test_verdicts_agree_with_the_sources(data_rows, name):
    agreed = [correct == row["correct"] for row, _, correct in graded(data_rows(name))]
    assert sum(agreed) >= 0.99 * len(agreed)


def test_groups_math_instruct_differs_only_where_its_source_rejects_the_gold_answer_itself(data_rows):
    def characters(text):
        return [character for character in text.replace("\\text", "") if character.isalnum()]

    differing = [
        (row, trace) for row, trace, correct in graded(data_rows("groups_math_instruct")) if correct != row["correct"]
    ]
    assert len(differing) <= 9
    for row, trace in differing:
        assert row["correct"] is False
        assert characters(trace.answer) == characters(row["answer"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gsm8k_test", "gsm8k_train", "math500", "mmlu_pro", "cryptic"])
def test_every_gold_answer_passes_its_own_checker(data_rows, name):
    for row in data_rows(f"problems_{name}"):
        trace = parse_trace(f"The answer is ${row['answer']}$.", row["prompt"])
        assert check(trace, gold_from_row(row)).correct, row["problem_id"]


def test_rush_hour_verdicts_equal_the_scored_attempts(data_rows):
    for row in data_rows("problems_rush_hour"):
        for attempt in row["attempts"]:
            verdict = check(parse_trace(f"<answer>{attempt['moves']}</answer>"), gold_from_row(row))
            assert verdict.correct is (attempt["score"] == 1), row["problem_id"]


def test_abstention_is_found_where_a_premise_is_missing_and_seldom_elsewhere(data_rows):
    missing = graded(data_rows("missing_premise_math"))
    assert sum(trace.abstains != (row["labels"]["eval_result"] == 0) for row, trace, _ in missing) <= 2
    answerable = graded(data_rows("paired_gsm8k") + data_rows("paired_math500"))
    assert sum(trace.abstains for _, trace, _ in answerable) <= 0.005 * len(answerable)
