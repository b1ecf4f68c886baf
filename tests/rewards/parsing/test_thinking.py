import pytest
from templates import QUESTION, SPECIAL, TEMPLATES, WORK, prompt_and_completion

from liftrl.rewards.parsing.thinking import is_mark
from liftrl.rewards.parsing.trace import parse_trace


@pytest.mark.slow
@pytest.mark.parametrize("name", TEMPLATES)
def test_every_template_that_trl_ships_is_read_with_all_its_tokens_or_only_the_marks(name):
    prompt, written = prompt_and_completion(name)
    decoded = SPECIAL.sub(lambda token: token[0] if is_mark(token[0]) else "", written)
    for completion in (written, decoded):
        trace = parse_trace(completion, prompt)
        assert (trace.prompt, trace.thinking, trace.confidence) == (QUESTION, WORK, 0.9)
        assert trace.answer == "42"
        cut_off = parse_trace(completion[: completion.index(WORK) + len(WORK)], prompt)
        assert (cut_off.unfinished, cut_off.answer, cut_off.confidence) == (True, None, None)


@pytest.mark.parametrize(
    "completion",
    [
        "<start_working_out>Maybe \\boxed{1}.<end_working_out><SOLUTION>2</SOLUTION>",
        "Maybe \\boxed{1}.<end_working_out>\n<SOLUTION> 2 </SOLUTION>",
        "analysisMaybe \\boxed{1}.assistantfinal2",
        '<|channel|>analysis<|message|>Maybe \\boxed{1}.assistant<|channel|>final json<|message|>{"answer": 2}',
        "<|START_THINKING|>Maybe \\boxed{1}.<|END_THINKING|><|START_RESPONSE|>2<|END_RESPONSE|>",
        "<think>Maybe \\boxed{1}.</think>2<|im_end|>\n<|im_start|>user\n3+4?<|im_start|>assistant<think>Add.</think>7",
    ],
)
def test_other_marks_are_known_without_an_option(completion):
    trace = parse_trace(completion)
    assert (trace.thinking, trace.answer) == ("Maybe \\boxed{1}.", "2")


def test_thinking_that_is_cut_off_is_known_without_its_special_tokens_or_from_unsloths_prompt():
    assert parse_trace("analysisWe get \\boxed{2}, but").unfinished
    asked = "Place it between <start_working_out> and <end_working_out>.</s>What is 1 + 1?<start_working_out>"
    assert parse_trace("We get \\boxed{2}, but", asked).unfinished
    assert parse_trace("analysis of the sum gives \\boxed{2}").answer == "2"


def test_a_lower_case_solution_tag_holds_working():
    assert parse_trace("<solution>Add 1 and 1.</solution><answer>2</answer>").answer == "2"


def test_marks_are_kept_and_other_special_tokens_are_not():
    assert all(map(is_mark, ["<answer>", "</confidence>", "<|begin_of_box|>", "</SOLUTION>", "<end_working_out>"]))
    assert not any(map(is_mark, ["<|im_end|>", "<|end|>", "<|start|>", "<pad>", "<turn|>", "<|message_model|>"]))
