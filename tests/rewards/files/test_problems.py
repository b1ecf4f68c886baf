import base64
import io
import tracemalloc

import pytest
from PIL import Image
from trace_files import delimited, jsonl, write

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.checkers import gold_from_row, gold_problem
from liftrl.rewards.files.problems import SOURCE_ROW, read_problems
from liftrl.rewards.files.traces import read_traces


def one(row, **options):
    return read_problems([row], **options)[0]


def png(color="red", mode="RGB"):
    file = io.BytesIO()
    Image.new(mode, (3, 2), color).save(file, "PNG")
    return file.getvalue()


def test_usual_names_become_the_trainers_and_other_columns_stay():
    problem = one({"Question": "2 + 2?", "Gold Answer": 4, "level": 1})
    assert problem == {"problem_id": problem["problem_id"], "prompt": "2 + 2?", "answer": "4", "level": 1}


def test_a_missing_column_names_the_place_the_cause_and_the_fix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "train.csv", "question,label\n2 + 2?,4\n")
    with pytest.raises(InputError) as error:
        read_problems("train.csv")
    assert str(error.value) == (
        "train.csv has no answer column (found: question, label). Name it with --answer_column label."
    )
    assert read_problems("train.csv", columns={"answer": "label"})[0]["answer"] == "4"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "has no rows"),
        ([{"answer": "4"}], "has no prompt column"),
        ([{"prompt": "p", "answer": "4"}, {"prompt": " ", "answer": "4"}], "row 2: the prompt is empty"),
        ([{"question": "p", "problem": "q", "answer": "4"}], "ambiguous: question and problem"),
        (["2 + 2?"], "row 1: a row must be a dict"),
    ],
)
def test_unusable_problems_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        read_problems(rows)


@pytest.mark.parametrize(
    ("row", "answer", "solution"),
    [
        ({"answer": "2 + 2 = 4\n#### 4"}, "4", "2 + 2 = 4"),
        ({"solution": "4"}, "4", None),
        ({"solution": "So it is $\\boxed{4}$."}, "So it is $\\boxed{4}$.", "So it is $\\boxed{4}$."),
        ({"answer": 4e-7}, "0.0000004", None),
        ({"answer": 0}, "0", None),
        ({"answer": "[1, 2]"}, "[1, 2]", None),
        ({"answer": ["4"]}, "4", None),
        ({"answer": float("nan"), "solution": "Add."}, None, "Add."),
    ],
)
def test_gold_answers_are_read_as_data_sets_store_them(row, answer, solution):
    problem = one({"prompt": "p", **row})
    assert (problem["answer"], problem.get("solution")) == (answer, solution)


@pytest.mark.parametrize(
    "row",
    [
        {"choices": ["red", "blue"], "answer": 1},
        {"choices": ["red", "blue"], "answer": "blue"},
        {"options": "['red' 'blue']", "answer": "1"},
        {"options": ["A)red", "B)blue"], "answer": "B"},
        {"options": {"A": "red", "B": "blue"}, "answer": "B"},
        {"choices": {"text": ["red", "blue"], "label": ["1", "2"]}, "answerKey": "2"},
        {"question": "Sky?\nA. red\nB. blue", "options": ["red", "blue"], "answer": "B"},
    ],
)
def test_options_are_written_into_the_prompt_once_and_the_answer_is_a_letter(row):
    problem = one({"question": "Sky?", **row})
    assert (problem["prompt"], problem["answer"]) == ("Sky?\nA. red\nB. blue", "B")


def test_a_number_that_may_be_an_index_or_an_option_is_not_guessed(tmp_path):
    row = {"question": "1 + 0?", "choices": ["1", "2", "3"], "answer": 1}
    assert one(row)["answer"] == "B"
    assert one({**row, "answer": "1"})["answer"] == "A"
    with pytest.raises(InputError, match=r"t\.csv:2: the answer 1 is ambiguous"):
        read_problems(write(tmp_path, "t.csv", delimited([row])))
    with pytest.raises(InputError, match="none of the 2 options"):
        one({"question": "Sky?", "choices": ["red", "blue"], "answer": 2})


def test_a_prompt_in_two_columns_is_joined():
    assert one({"passage": "Tom has 3.", "question": "How many?", "answer": 3})["prompt"] == "Tom has 3.\n\nHow many?"
    assert one({"instruction": "Add.", "input": "1, 2", "answer": 3})["prompt"] == "Add.\n\n1, 2"


def test_chat_stays_chat_and_a_conversations_reply_is_not_shown_to_the_model():
    question = [{"role": "user", "content": "Sky?"}]
    assert one({"prompt": question, "answer": "A", "options": ["red"]})["prompt"][0]["content"] == "Sky?\nA. red"
    assert question == [{"role": "user", "content": "Sky?"}]
    assert one({"messages": [*question, {"role": "assistant", "content": "4"}], "answer": 4})["prompt"] == question


def test_a_board_or_an_enumeration_sets_the_task_and_every_row_has_every_column():
    board, clue, vague = read_problems(
        [
            {"prompt": "Solve.", "board": "o" * 36},
            {"clue": "Be aware (4)", "answer": "KNOW", "enumeration": 4},
            {"prompt": "How old is he?", "answerable": "no"},
        ]
    )
    assert (board["task"], board["answer"], board["unanswerable"]) == ("rush_hour", None, False)
    assert (clue["task"], clue["enumeration"]) == ("crossword", "4")
    assert (vague["task"], vague["unanswerable"]) == (None, True)
    assert board.keys() == clue.keys() == vague.keys()


def test_ids_do_not_depend_on_order_and_are_never_shared_by_different_problems():
    rows = [{"prompt": "Solve.", "board": letter * 36} for letter in "ox"]
    forward = [problem["problem_id"] for problem in read_problems(rows)]
    assert forward[::-1] == [problem["problem_id"] for problem in read_problems(rows[::-1])]
    assert len(set(forward)) == 2
    assert len({problem["problem_id"] for problem in read_problems([{**row, "problem_id": 0} for row in rows])}) == 2


def test_reading_what_was_read_changes_nothing():
    problems = read_problems(
        [
            {"question": "Sky?", "options": ["red", "blue"], "answer": 1, "image": png()},
            {"problem": "p", "gt": "#### 4"},
        ]
    )
    assert read_problems(problems) == problems


def test_images_come_from_paths_bytes_data_urls_and_pil(tmp_path):
    write(tmp_path, "pictures/a.png", png())
    url = "data:image/png;base64," + base64.b64encode(png()).decode()
    in_chat = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    rows = [{"image": cell} for cell in (png(), url, {"bytes": png(), "path": "gone"}, Image.open(io.BytesIO(png())))]
    problems = read_problems([{"prompt": "p", "answer": 1, **row} for row in (*rows, {"prompt": in_chat})])
    assert problems[-1]["prompt"] == [{"role": "user", "content": [{"type": "image"}]}]
    problems += read_problems(write(tmp_path, "t.jsonl", jsonl([{"prompt": "p", "gt": 1, "image": "pictures/a.png"}])))
    assert [[image.getpixel((0, 0)) for image in problem["images"]] for problem in problems] == [[(255, 0, 0)]] * 6
    assert not any("image" in problem for problem in problems)


def test_a_clear_background_becomes_white():
    image = one({"prompt": "p", "answer": 1, "image": png((0, 0, 0, 0), "RGBA")})["images"][0]
    assert image.getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("gone.png", "No such file"),
        (b"not an image", "not in a known image format"),
        (png()[:45], "truncated"),
        ("https://example.invalid/a.png", "not fetched"),
        (7, "int is not a path"),
    ],
)
def test_an_unreadable_image_names_the_row_and_the_cause(cell, cause):
    with pytest.raises(InputError, match=f"row 2: .*image.* cannot be read .*{cause}"):
        read_problems([{"prompt": "p", "answer": 1}, {"prompt": "p", "answer": 1, "image": cell}])


@pytest.mark.parametrize("name", ["problems_cryptic", "problems_rush_hour", "problems_mmlu_pro"])
def test_the_public_problem_files_can_be_graded(data_file, data_rows, name):
    problems = read_problems(data_file(name))
    assert [problem["prompt"] for problem in problems] == [row["prompt"] for row in data_rows(name)]
    assert not any(gold_problem(gold_from_row(problem), problem["prompt"]) for problem in problems)


@pytest.mark.parametrize(
    "cell",
    [
        ["Ice is water.", "St. Louis is a city."],
        '["Ice is water.", "St. Louis is a city."]',
        "['Ice is water.'\n 'St. Louis is a city.']",
        "Ice is water.\n\nSt. Louis is a city.\n",
        "Ice is water. St. Louis is a city.",
    ],
)
def test_facts_are_a_list_of_statements_however_they_are_written(tmp_path, cell):
    rows = [{"prompt": "p", "completion": "c", "answer": "yes", "Facts": facts} for facts in (cell, None)]
    for source in (rows, write(tmp_path, "t.csv", delimited(rows))):
        expected = [["Ice is water.", "St. Louis is a city."], []]
        assert [problem["facts"] for problem in read_problems(source)] == expected
        assert [trace.facts for trace in read_traces(source)] == expected


def test_a_facts_column_that_holds_something_else_is_kept_as_it_is():
    row = {"prompt": "p", "completion": "c", "answer": 1, "facts": [["a", 1]]}
    assert one(row)["facts"] == [["a", 1]]
    with pytest.raises(InputError, match="row 1: the facts are"):
        _ = next(read_traces([row])).facts


CODE_TASK = {
    "prompt": "def double(n):\n",
    "solution": "    #### The body\n    return 2 * n\n",
    "tests": ["assert double(1) == 2\n"],
    "task": {"name": " double "},
}


def test_a_code_task_keeps_its_columns_as_they_are():
    assert CODE_TASK.items() <= one(CODE_TASK, need_answers=False).items()
    row = {**CODE_TASK, "answer": [2], "expected": " N/A\n", "board": [[0, 1]], "facts": "a\nb", "answerable": 3}
    problem = one(row, gold=False)
    assert problem == {"problem_id": problem["problem_id"], **row}
    assert one(row, gold=False, columns={"answer": "expected"})["answer"] == " N/A\n"


@pytest.mark.parametrize("options", [{"need_answers": False}, {"gold": False}])
def test_humaneval_comes_through_unchanged(data_file, data_rows, options):
    problems = read_problems(data_file("problems_humaneval"), **options)
    for problem, row in zip(problems, data_rows("problems_humaneval"), strict=True):
        assert problem == {"problem_id": problem["problem_id"], "answer": None, **row}


@pytest.mark.parametrize("options", [{"keep": ["level"]}, {"benchmark": "openr1-math"}])
def test_columns_that_are_not_kept_are_never_held(tmp_path, options):
    rows = ({"problem": f"{i}?", "answer": i, "level": 1, "generations": ["word " * 4000]} for i in range(1000))
    path = write(tmp_path, "t.jsonl", jsonl(rows))
    read_problems(write(tmp_path, "imports.jsonl", jsonl([CODE_TASK])))
    tracemalloc.start()
    problems = read_problems(path, **options)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert list(problems[-1]) == ["problem_id", "prompt", "answer", "level"]
    assert peak < path.stat().st_size / 5


def test_keep_applies_to_the_source_row_too():
    row = {"Question": "p", "Gold": 4, "level": 1}
    assert one(row, keep_source=True)[SOURCE_ROW] == row
    assert one(row, keep_source=True, keep=["Gold"])[SOURCE_ROW] == {"Gold": 4}


def test_a_wrapped_gold_answer_is_unwrapped_and_a_puzzles_mapping_is_not():
    assert one({"prompt": "p", "ground_truth": {"target": ["a", "b"]}})["answer"] == ["a", "b"]
    assert one({"prompt": "p", "ground_truth": "{'target': ['a']}"})["answer"] == "a"
    for row in ({"answer": {"target": 24, "numbers": [4, 6]}}, {"answer": {"target": 24}, "task": "mine"}):
        assert one({"prompt": "p", **row})["answer"] == row["answer"]
