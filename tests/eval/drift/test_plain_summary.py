import pytest

from liftrl.eval.drift.terminal import plain_summary

FIRST = {"step": 0, "accuracy": 0.3, "confidence_auroc": 0.51, "brier_skill": -0.47}
LAST = {"step": 9, "prompts": 1200, "accuracy": 0.55, "confidence_auroc": 0.84, "brier_skill": 0.39}


def test_each_figure_is_given_before_and_after():
    text = " ".join(plain_summary([FIRST, LAST]).split())
    assert "1,200 held-out problems" in text and "from 30% to 55%" in text and "from -0.47 to 0.39" in text
    assert "84% of the time, against 51%" in text


def test_a_run_with_no_confidences_says_nothing_of_them():
    assert "confidence" not in plain_summary([FIRST, {**LAST, "confidence_auroc": None, "brier_skill": None}])


@pytest.mark.parametrize(
    ("interval", "lifts", "said"),
    [([-0.3, -0.1], ["a"], "more"), ([0.1, 0.3], ["a"], "less"), ([-0.3, 0.1], ["a"], None), ([-0.3, -0.1], [], None)],
)
def test_the_gap_is_put_in_words_only_where_it_is_clear(interval, lifts, said):
    text = plain_summary([FIRST, {**LAST, "gap": sum(interval) / 2, "gap_ci": interval, "clear_lifts": lifts}])
    assert f"gained {said} than" in text if said else "gap" not in text
