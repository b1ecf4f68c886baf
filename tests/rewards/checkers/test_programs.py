import pytest

from liftrl.rewards import correctness_reward
from liftrl.rewards.checkers import check, gold_problem, registry
from liftrl.rewards.checkers.registry import needs_tests
from liftrl.rewards.files.problems import read_problems
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Gold

PROGRAMS = [
    "def longest(words):\n    return max(words, key=len)",
    "def f(x):\n    # The answer is the double.\n    answer: int = 2 * x\n    return answer",
    "    return n * 2\n",
    "n = int(input())\nprint(n * 2)",
    "for word in words:\n    total += len(word)",
    "lambda x: x + 1",
    "df.groupby('city').mean()",
    "function add(a, b) { return a + b; }",
    "const add = (a, b) => a + b;",
    "int add(int a, int b) {\n  return a + b;\n}",
    "public static int add(int a, int b) { return a + b; }",
    "#include <stdio.h>\nint main() {}",
    "fn add(a: i32, b: i32) -> i32 { a + b }",
    "func add(a, b int) int {\n\treturn a + b\n}",
    "def add(a, b)\n  a + b\nend",
    "add :: Int -> Int -> Int\nadd a b = a + b",
    "add <- function(a, b) a + b",
    "(defun add (a b) (+ a b))",
    "SELECT name\nFROM singer\nWHERE age > 30",
    "select count(*) from singer",
    "UPDATE singer SET age = 31",
    "find . -name '*.py' | wc -l",
    "```kotlin\nx.sum()\n```",
    "diff --git a/x.py b/x.py\n--- a/x.py",
    ["def f(): return 1", "def f(): return 2 - 1"],
]
ANSWERS = [
    *["42", "f(x) = 2x + 1", "x = 3; y = 4", "\\log_2(8)", "f(x) = \\{x\\}", "max(a, b)", "\\lambda x: 2", "[1, 2, 3]"],
    *["str.upper()", "print", "SELECT", "Python", "return to sender", "import tax", "function", "class B", "cat"],
    *["Select one from the list", "let x = 5", "sub-Saharan Africa", "St. Louis (Missouri)", "O(n log n)", "C++"],
    "We compute it.\n```python\nprint(6 * 7)\n```\nSo it is \\boxed{42}.",
    "def f():\n    return 6 * 7\nThe answer is 42.",
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_is_never_compared_as_text(program):
    assert check(parse_trace("<answer>return 0</answer>"), Gold(program)).correct is None
    assert "LiftReward(correctness=your_function)" in gold_problem(Gold(program))


@pytest.mark.parametrize("answer", ANSWERS)
def test_a_short_answer_or_a_solution_with_a_result_is_no_program(answer):
    assert gold_problem(Gold(answer)) is None


def test_code_is_compared_where_it_is_an_option_or_the_task_says_so():
    trace = parse_trace("<answer>print(x)</answer>", "Which shows x?\nA. show(x)\nB. print(x)\nC. echo(x)")
    assert check(trace, Gold("print(x)")).correct
    assert check(parse_trace("<answer>print(x)</answer>"), Gold("print(x)", task="text")).correct


def test_a_row_whose_only_gold_is_a_code_solution_is_unscored_with_a_message(caplog):
    registry._warn_once.cache_clear()
    (problem,) = read_problems([{"prompt": 'def longest(words):\n    """The longest."""\n', "solution": PROGRAMS[0]}])
    columns = {name: [cell] for name, cell in problem.items() if name != "prompt"}
    reply = "<answer>def longest(words):\n    return sorted(words, key=len).pop()</answer>"
    assert correctness_reward(prompts=[problem["prompt"]], completions=[reply], **columns) == [None]
    assert "reward.correctness" in caplog.text


def test_public_programs_are_told_from_public_answers(data_rows):
    assert all(needs_tests(Gold(row["canonical_solution"])) for row in data_rows("problems_humaneval"))
    for row in data_rows("problems_math500") + data_rows("problems_gsm8k_test") + data_rows("problems_cryptic"):
        assert not any(needs_tests(Gold(row.get(column))) for column in ("answer", "solution")), row["problem_id"]
