import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftrl.eval.display.terminal import records_table, table


def test_columns_that_do_not_fit_continue_beside_the_names():
    rows = [["", "first", "second"], ["a", "1", "2"]]
    assert table(rows) == "   first  second\na      1       2"
    assert table(rows, width=10) == "   first\na      1\n\n   second\na       2"


def test_a_record_shows_its_interval_and_a_dash_for_what_it_lacks():
    columns = [("cue", "cue", ""), ("gain", "gain", "+"), ("AUROC", "auroc", "z.2f")]
    shown = records_table("Gains", columns, [{"cue": None, "gain": 0.05, "gain_ci": [-0.0001, 0.1]}])
    assert shown.splitlines()[-1].split() == ["-", "+5.0", "[+0.0,+10.0]", "-"]


@pytest.mark.slow
@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.text(), st.text()), min_size=1))
def test_any_text_stays_printable_and_on_its_own_line(rows):
    lines = table(rows).split("\n")
    assert len(lines) == len(rows) and all(line.isprintable() for line in lines)
