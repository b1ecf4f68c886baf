import pytest
from hypothesis import given
from hypothesis import strategies as st
from trace_files import delimited, write

from liftrl.rewards.files.problems import read_problems
from liftrl.rewards.files.traces import read_traces


def golds(folder, answers, delimiter=";", **columns):
    rows = [{"prompt": "p", "completion": "c", "answer": answer, **columns} for answer in answers]
    return [trace.gold.answer for trace in read_traces(write(folder, "t.csv", delimited(rows, delimiter)))]


@pytest.mark.parametrize("delimiter", ";\t")
def test_decimal_commas_are_read_as_the_whole_column_writes_them(tmp_path, caplog, delimiter):
    written = ["1,250", "1.250", "-3,5", "1.234,5", "1 234,5", "12,50 €", "1,5E-03", "7", "(3,5)", "Paris"]
    read = ["1.250", "1250", "-3.5", "1234.5", "1234.5", "12.50 €", "1.5E-03", "7", "(3,5)", "Paris"]
    assert golds(tmp_path, written, delimiter) == read
    assert len(caplog.records) == 1


@pytest.mark.parametrize("delimiter", ";,")
@pytest.mark.parametrize("answers", [["1,000", "18"], ["1,2", "0.5"], ["1,2", "1,-2"], ["1,2", "1,2,3"], ["1.250"]])
def test_thousands_and_lists_stay_as_they_are(tmp_path, answers, delimiter):
    assert golds(tmp_path, answers, delimiter) == answers


def test_a_comma_that_cannot_be_settled_is_reported(tmp_path, caplog):
    assert golds(tmp_path, ["3,5", "1,000"], ",") == [["3.5", "3,5"], "1,000"]
    assert "t.csv:2" in caplog.text
    assert golds(tmp_path, ["7", "1,250"]) == ["7", "1,250"]
    assert "t.csv:3" in caplog.text


def test_an_options_text_and_other_columns_keep_their_commas(tmp_path):
    assert golds(tmp_path, ["3,5"], options='["2,5", "3,5"]') == ["B"]
    path = write(tmp_path, "t.csv", "clue;answer;enumeration\nIt flies;RED KITE;3,4\n")
    assert read_problems(path)[0]["enumeration"] == "3,4"


@given(st.lists(st.decimals(-(10**7), 10**7, places=3), max_size=4))
def test_any_numbers_survive_a_german_spreadsheet(tmp_path_factory, numbers):
    written = [f"{number:,}".translate(str.maketrans(",.", ".,")) for number in numbers]
    assert golds(tmp_path_factory.getbasetemp(), [*written, "0,5"]) == [*map(str, numbers), "0.5"]


@pytest.mark.parametrize("cell", ["#N/A", "#DIV/0!", "#NAME?", "#WERT!", "#¡VALOR!", "#Н/Д", "Err:502", "####", "N/A"])
def test_an_error_cell_is_no_gold_answer_and_no_verdict(tmp_path, cell):
    assert golds(tmp_path, [cell]) == [None]
    (trace,) = read_traces([{"completion": "c", "answer": cell, "correct": cell}])
    assert (trace.gold.answer, trace.verdict) == (None, None)


def test_answers_that_resemble_errors_are_kept(tmp_path):
    answers = ["NA", "None", "#FF0000", "#P", "C#", "#1!"]
    assert golds(tmp_path, answers) == answers


def test_an_error_cell_is_no_completion():
    (trace,) = read_traces([{"completion": "#NAME?", "answer": "4"}])
    assert (trace.completion, trace.length) == (None, None)


@pytest.mark.parametrize(
    "total", ["Total,,12", "TOTAL:,,", 'Grand Total,,"1,200"', "Summe,,12", ",Average,66%", "合计,,3"]
)
def test_a_row_of_totals_is_left_out_and_named(tmp_path, caplog, total):
    path = write(tmp_path, "t.csv", f"prompt,completion,answer\nTotal,Add them.,4\nSum of 2 and 6?,,8\n{total}\n")
    assert [problem["prompt"] for problem in read_problems(path)] == ["Total", "Sum of 2 and 6?"]
    assert "t.csv:4 is a row of totals" in caplog.text


@pytest.mark.parametrize(
    ("cells", "answers"),
    [
        (["4", "(3)", "2.5-"], ["4", "-3", "-2.5"]),
        (["(1)", "(3)"], ["(1)", "(3)"]),
        (["4", "-1", "(3)", "2-"], ["4", "-1", "(3)", "2-"]),
        (['="063"', '="1/2"'], ["063", "1/2"]),
    ],
)
def test_a_spreadsheets_spelling_of_a_gold_number_is_undone(tmp_path, cells, answers):
    path = write(tmp_path, "t.csv", delimited([{"prompt": "p", "answer": cell} for cell in cells]))
    assert [problem["answer"] for problem in read_problems(path)] == answers


def test_a_row_of_units_and_spaces_after_the_commas_are_no_data(tmp_path, caplog):
    path = write(tmp_path, "t.csv", 'answer, question, response\n(kg), , -\n3, "Add 1, 2.", It is 3.\n')
    assert [(trace.prompt, trace.completion) for trace in read_traces(path)] == [("Add 1, 2.", "It is 3.")]
    assert "t.csv:2 is a row of units" in caplog.text
