import pytest

from liftrl.rewards import parse_trace
from liftrl.rewards.rules.reasoning import reasoning_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", 0),
        ("5\nConfidence: 0.3", 0),
        ("<think>\n\n</think>\n<answer>5</answer><confidence>0.8</confidence>", 0),
        ("<think>\n\n</think>\n\nSo the final answer is \\boxed{5}.\nConfidence: 0.8", 0),
        ("<think>The answer is 5.</think><answer>5</answer>", 0),
        ("<think>...</think><answer>the old town hall of Prague</answer>", 0),
        ("<think>2+3=5.</think><answer>5</answer>", 3),
        ("<think>\n\n</think>She has two apples. She buys three.\n#### 5", 7),
        ("<think>First add both of", 4),
        ("<think>先把两个数相加</think><answer>5</answer>", 7),
    ],
)
def test_only_working_counts_as_reasoning(text, words):
    assert reasoning_words(parse_trace(text)) == words
