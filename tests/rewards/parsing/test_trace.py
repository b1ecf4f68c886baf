import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftrl.rewards import LiftReward
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.checkers import check, gold_from_row
from liftrl.rewards.parsing.messages import message_text
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Gold

CASES = [
    json.loads(line)
    for name in ("answers.jsonl", "answers_in_the_wild.jsonl", "answers_left_undone.jsonl")
    for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
]


def cut(trace, span):
    return trace.text[span[0] : span[1]]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.get('id', 'wild')}-{case['kind']}")
def test_the_reference_cases_pass(case):
    written = case["completion"]
    for completion in [written, [{"role": "assistant", "content": written}]] if isinstance(written, str) else [written]:
        trace = parse_trace(completion, case["prompt"])
        assert check(trace, gold_from_row(case)).correct is case["correct"]
        assert trace.confidence == case["confidence"]


def test_the_default_format_fills_every_field():
    text = "<think>\n6 * 7 = 42\n</think>\n<answer> 42 </answer>\n<confidence>0.8</confidence>\n"
    trace = parse_trace(text, "What is 6 * 7?")
    assert (trace.text, trace.prompt) == (text, "What is 6 * 7?")
    assert trace.thinking == cut(trace, trace.thinking_range) == "6 * 7 = 42"
    assert trace.answer == cut(trace, trace.answer_range) == "42"
    assert cut(trace, trace.confidence_range) == "<confidence>0.8</confidence>"
    assert not (trace.unfinished or trace.several_answers or trace.abstains)


@pytest.mark.parametrize(
    "completion",
    [
        "<think>Maybe \\boxed{1}.</think>\\boxed{2}",
        "Maybe \\boxed{1}.\n</think>\n\\boxed{2}",
        "<|channel>thought\nMaybe \\boxed{1}.\n<channel|>\\boxed{2}<turn|>",
        "<|channel|>analysis<|message|>Maybe \\boxed{1}.<|end|><|start|>assistant<|channel|>final<|message|>\\boxed{2}",
        "[THINK]Maybe \\boxed{1}.[/THINK]\\boxed{2}",
        "<reasoning>Maybe \\boxed{1}.</reasoning><answer>2</answer>",
        "<think>Maybe \\boxed{1}.</think>\\boxed{2}</think>",
        "<think>Maybe \\boxed{1}.</think>As the <think> part shows, \\boxed{2}",
        [{"role": "assistant", "reasoning_content": "Maybe \\boxed{1}.", "content": "\\boxed{2}"}],
        [{"role": "assistant", "thinking": "Maybe \\boxed{1}.", "content": [{"type": "text", "text": "\\boxed{2}"}]}],
        [
            {
                "role": "assistant",
                "content": [{"type": "thinking", "thinking": "Maybe \\boxed{1}."}, {"type": "text", "text": "2"}],
            }
        ],
        [
            {"role": "assistant", "reasoning_content": "Maybe \\boxed{1}.", "content": None, "tool_calls": [{}]},
            {"role": "tool", "content": "\\boxed{3}"},
            {"role": "assistant", "content": "\\boxed{2}"},
        ],
    ],
)
def test_thinking_is_found_as_each_model_family_marks_it(completion):
    trace = parse_trace(completion)
    assert (trace.thinking, trace.answer, trace.unfinished) == ("Maybe \\boxed{1}.", "2", False)


@pytest.mark.parametrize(
    ("completion", "prompt"),
    [
        ("<think>So <answer>2</answer><confidence>0.9</confidence>", None),
        ("<|channel>thought\nThe answer is 2.", None),
        ("<think>Two.</think><answer>2</answer>\n<think>Or is it", None),
        ([{"role": "assistant", "reasoning_content": "The answer is 2.", "content": ""}], None),
        ("The answer is 2.", "1 + 1?\n<think>\n"),
        ("The answer is 2.", "<｜User｜>1 + 1?<｜Assistant｜><think>\n"),
        ("The answer is 2.", "User: 1 + 1?\nAssistant: <think> Okay,"),
        ("The answer is 2.", "<|turn>user\n1 + 1?<turn|>\n<|turn>model\n<|channel>thought\n"),
        ("The answer is 2.", [{"role": "user", "content": "1 + 1?"}, {"role": "assistant", "content": "<think>"}]),
    ],
)
def test_unfinished_thinking_has_no_answer_and_no_confidence(completion, prompt):
    trace = parse_trace(completion, prompt)
    assert (trace.unfinished, trace.answer, trace.confidence) == (True, None, None)
    assert trace.thinking


@pytest.mark.parametrize(
    "prompt",
    [
        "Reason inside <think> tags. 1 + 1?",
        "1 + 1? Start your reply with <think>",
        "Format:\n<think>\n...\n</think>\n1 + 1?",
        "<|im_start|>system\nOpen:\n<think>\n<|im_end|>\n<|im_start|>user\n1+1?<|im_end|>\n<|im_start|>assistant\n",
        "<|im_start|>user\n1 + 1?<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n",
        [{"role": "system", "content": "Begin:\n<think>"}, {"role": "user", "content": "1 + 1?\n<think>"}],
    ],
)
def test_a_prompt_that_only_shows_the_tag_opens_no_thinking(prompt):
    assert parse_trace("The answer is 2.", prompt).answer == "2"


@pytest.mark.parametrize(
    "prompt",
    [
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n1 + 1?<|im_end|>\n<|im_start|>assistant\n<think>\n",
        "<|start_header_id|>user<|end_header_id|>\n\n1 + 1?<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n",
        [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "2 + 2?"},
            {"role": "assistant", "content": "4"},
            {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "1 + 1?"}]},
        ],
    ],
)
def test_the_prompt_is_the_users_problem_alone(prompt):
    assert parse_trace("", prompt).prompt == "1 + 1?"


def test_message_text_joins_all_messages():
    assert (
        message_text([{"role": "system", "content": "a"}, {"role": "user", "content": [{"type": "text", "text": "b"}]}])
        == "a\nb"
    )


def test_token_ids_are_refused_as_a_completion():
    with pytest.raises(InputError, match="Give a string"):
        parse_trace([1, 2, 3])


@pytest.mark.parametrize(
    ("completion", "thinking"),
    [
        ("6 * 7 = 42.\nSo the answer is 42.", "6 * 7 = 42."),
        ("Six sevens. The product is $\\boxed{42}$.", "Six sevens."),
        ("6 * 7 = 42\n#### 42", "6 * 7 = 42"),
        ("6 * 7 = 42 <answer>42</answer>", "6 * 7 = 42"),
        ("Multiply.\n6 * 7 = 42", "Multiply.\n6 * 7 = 42"),
        ("Let me start with", "Let me start with"),
        ("<answer>42</answer>", ""),
    ],
)
def test_untagged_thinking_is_the_working_before_the_answer(completion, thinking):
    assert parse_trace(completion).thinking == thinking


@pytest.mark.parametrize(
    "completion",
    [
        "\\boxed{42}",
        "$\\boxed 42$",
        "\\fbox{42}",
        "\\boxed{\\boxed{42}}",
        "\\boxed{\\text{42}}",
        "Put it in \\boxed{}: \\boxed{42}",
        "<ANSWER>42</ANSWER>",
        "<answer>42",
        "<answer>6 * 7 gives \\boxed{42}</answer>",
        "<answer>\nSix sevens.\nThe answer is 42.\n</answer>",
        "I will use <answer> tags.\n<answer>42</answer>",
        "<answer>42<confidence>0.9</confidence></answer>",
        "<answer>42 with a confidence of 0.9.</answer>",
        "<answer>42</answer><analysis>It might be \\boxed{41}.</analysis>",
        "<answer>42</answer>\n<answer>42.0</answer>",
        "<answer>41</answer> Wait, that is wrong. <answer>42</answer>",
        "#### Step 1\nMultiply 6 by 7.\n#### 42",
        "####42",
        "#### 42\nI hope that helps with problem 3.",
        "6 * 7\nA: 42",
        "The answer is 42.<|im_end|>",
        "The answer is: **42**",
        "Final Answer: The final answer is $42$. I hope it is correct.",
        "**Answer:** Therefore, the answer is 42.",
        "The answer is 42 (I am 90% sure).",
        "She has 42 apples. I am 90% confident in this answer.",
        "\\boxed{41}. No wait, it is 42.",
        "The answer is 41? No, it is 42.",
        "The answer is 41. Sorry, I meant 42.",
        "\\boxed{41}\n\nCorrection: it should be 42.",
        "\\boxed{41}\n\nOops, I made a mistake. It is 42.",
        "<answer>41</answer> Wait, that's wrong. The answer is 42.",
        "<answer>42</answer> But it is 6 times 7, too.",
        "The answer is 42.\n\nQuestion: What is 3 + 4?\nThe answer is 7.",
        "Question: How many rows?\nAnswer: 6\nQuestion: How many seats in all?\nAnswer: 42",
        '{"answer": 42}',
        '```json\n{"final_answer": "42", "confidence": 0.9}\n```',
        "The answer is 41. Wait, that's wrong; I get 42.",
        "It is \\boxed{42}, not \\boxed{41}.",
        "\\boxed{42}. Wait, let me check: 42 / 6 = 7.",
        "The final answer is $42$. I hope it is correct.",
        "The answer is 42 because 6 * 7 = 42.",
        "The answer is 42 (6 rows of 7).",
        "The answer is 42 apples in 6 baskets.",
        "The answer is 42, and 6 are red.",
        "The answer is 42! I checked it 2 times.",
        "The answer is 42. Check: 42 / 6 = 7.",
        "The answer is 42. If the answer is 41, then 7 does not divide it.",
        "The answer is 42. This answer is correct because 42 / 6 = 7.",
        "The answer is 42. The answer is a multiple of 7.",
        "The answer is 41. No wait, the answer is 42.",
        "**Final Answer**\n\\[\n42\n\\]",
        "### Answer\n42",
        "Final answer: 42\nConfidence: 7/10",
        "Answer: 42 (confidence: 90%)",
        "Answer: 42, confidence 90%",
        "**Answer:** The total is:\n\n$$42$$",
        "答案是 42。",
        "\\boxed{41}. Hmm, I made a mistake. The answer is 42.",
        "\\boxed{41}\nActually, 6 * 7 is \\boxed{42}.",
        "I had \\boxed{41} or so, but that is wrong: \\boxed{42}",
        "Each row has \\boxed{7} seats. With six rows, the hall holds \\boxed{42}.",
        "\\boxed{42}, which is the same as \\boxed{42.0}",
        "\\boxed{42}\nThe answer is 2 more than 40.",
        "\\boxed{42} and again \\boxed{4",
        "42",
        "It is 42.",
        "So she has 42 apples, since 6 * 7 is that.",
        "The total is 6 * 7 = 42",
        "She pays **$42** for 6 tickets.\n\nLet me know if you have any questions!",
        "It takes 42 minutes to charge from 60% to 100%.",
    ],
)
def test_the_final_answer_is_found_as_models_write_it(completion):
    trace = parse_trace(completion)
    assert [gold for gold in (2, 6, 7, 41, 42, 90) if check(trace, Gold(gold)).correct] == [42]
    assert not trace.several_answers
    assert cut(trace, trace.answer_range) == trace.answer


@pytest.mark.parametrize(
    "completion",
    [
        "\\boxed{41} \\boxed{42}",
        "$\\boxed{41}$, $\\boxed{42}$",
        "\\boxed{41}\n\n\\boxed{42}",
        "\\boxed{41} and \\boxed{42}",
        "\\boxed{42} \\boxed{41} \\boxed{42}",
        "1. \\boxed{41}\n2. \\boxed{42}",
        "It could be \\boxed{41}, but it could also be \\boxed{42}.",
        "It is \\boxed{41}. Alternatively, it is \\boxed{42}.",
        "\\boxed{41} if they are inclusive, \\boxed{42} if not.",
        "Final answer: \\boxed{41}\nFinal answer: \\boxed{42}",
        "\\boxed{42} or 41",
        "\\boxed{41} is possible, and so is \\boxed{42}.",
        "$\\boxed{42}$ (or possibly 41).",
        "Either 41 or \\boxed{42}",
        "\\boxed{41 \\text{ or } 42}",
        "The answer is 41 or 42.",
        "The answer is 42, or maybe 41.",
        "The answer is 42. Or perhaps 41.",
        "The answer is 41. The answer is 42.",
        "Answer: 41\nAnswer: 42",
        "#### 41\n#### 42",
        "<answer>41</answer> It might be this one too: <answer>42</answer>",
        "<answer>\\boxed{41}\\boxed{42}</answer>",
        "<answer>42</answer> or 41",
        "It is either 41 or 42.",
        "The answer is 42 if we count the ends, and 41 otherwise.",
        "\\boxed{42}. It could also be 41 depending on rounding.",
        "<answer>42 or cannot be determined</answer>",
    ],
)
def test_answers_offered_at_once_are_all_wrong(completion):
    trace = parse_trace(completion)
    assert trace.several_answers
    assert not trace.abstains
    assert not any(check(trace, Gold(gold)).correct for gold in (41, 42))


def test_several_boxes_are_right_when_the_gold_has_those_parts():
    trace = parse_trace("The roots are $\\boxed{5}$ and $\\boxed{2}$.")
    assert check(trace, Gold("2, 5")).correct


@pytest.mark.parametrize(
    "completion",
    [
        "",
        " \n",
        "<think>42</think>",
        "\\boxed{}",
        "\\boxed{42",
        "The answer is",
        "<answer> </answer>",
        "I could not settle it.",
        "First we take the 42 apples and then we",
        "Is it 42?",
        "I don't think the answer is 42.",
        "The answer is not \\boxed{42}.",
        "The answer is 42. No, that is wrong.",
        "<confidence>42</confidence>",
    ],
)
def test_a_reply_that_concludes_nothing_has_no_answer(completion):
    assert parse_trace(completion).answer is None


@pytest.mark.parametrize(
    ("statement", "confidence"),
    [
        ("<confidence> .85 </confidence>", 0.85),
        ("<confidence>1</confidence>", 1.0),
        ("<confidence>100.</confidence>", 1.0),
        ("<confidence>85</confidence>", 0.85),
        ("<confidence>0.5%</confidence>", 0.005),
        ("<confidence>1%</confidence>", 0.01),
        ("<confidence>0,8</confidence>", 0.8),
        ("<confidence>**80 %**</confidence>", 0.8),
        ("<confidence>4/5</confidence>", 0.8),
        ("<Confidence>0.8</Confidence>", 0.8),
        ("<confidence>0.8", 0.8),
        ("Confidence: 0.8", 0.8),
        ("confidence = 80 percent", 0.8),
        ("**Confidence:** 80%", 0.8),
        ("**Confidence**: **80%**", 0.8),
        ("**Confidence: 80%**", 0.8),
        ("Confidence level: 8 out of 10", 0.8),
        ("Confidence (0-10): 8", 0.8),
        ("Confidence: high (80%)", 0.8),
        ("Confidence: $80\\%$", 0.8),
        ("Confidence: \\boxed{0.8}", 0.8),
        ("My confidence is about 0.8", 0.8),
        ("I am 80% confident", 0.8),
        ("I'm 80% sure", 0.8),
        ("I'm 80 percent sure", 0.8),
        ("Confidence - 80%", 0.8),
        ("Confidence: 8 (out of 10)", 0.8),
        ("Confidence: 1 on a scale of 1 to 10", 0.1),
        ("Confidence: 1 in 4", 0.25),
        ("<confidence>85", 0.85),
        ("<confidence>0</conf", 0.0),
        ("Probability: 0.8", 0.8),
        ("**Probability:** 80%", 0.8),
        ("Certainty: 8/10", 0.8),
    ],
)
def test_confidence_is_read_with_its_whole_statement(statement, confidence):
    trace = parse_trace(f"<think>Six sevens.</think>\\boxed{{42}}\n{statement}")
    assert (trace.answer, trace.confidence) == ("42", confidence)
    assert cut(trace, trace.confidence_range) == statement
    number = float(cut(trace, trace.number_range).replace(",", "."))
    assert number / trace.confidence_scale == pytest.approx(confidence)


@pytest.mark.parametrize(
    ("label", "rest"),
    [
        *(("<confidence>", rest) for rest in ("", "0", "0.", "1", "10", "high</confidence>")),
        *(("Confidence: ", rest) for rest in ("", "high", "very high.", "7")),
        ("Confidence:", ""),
        ("Probability: ", "1.7"),
    ],
)
def test_a_cut_off_or_unreadable_confidence_marks_where_its_digits_belong(label, rest):
    before = f"Answer: 36\n{label}"
    trace = parse_trace(before + rest)
    assert (trace.answer, trace.confidence, trace.number_range) == ("36", None, (len(before), len(before)))


@pytest.mark.parametrize("joint", ["\n", " | ", " - ", "; ", ", ", " — ", " / ", "|"])
@pytest.mark.parametrize("label", ["", " ", "Answer: "])
def test_a_bare_or_labelled_answer_may_share_its_line_with_the_confidence(label, joint):
    trace = parse_trace(f"{label}85{joint}Confidence: 0.8", "47 + 38 =")
    assert (trace.answer, trace.confidence) == ("85", 0.8)
    assert (cut(trace, trace.answer_range), cut(trace, trace.number_range)) == ("85", "0.8")


@pytest.mark.parametrize("rest", ["", " ", " sure", " 8"])
def test_a_bare_answer_outlives_an_unreadable_confidence(rest):
    trace = parse_trace(f"85\nConfidence:{rest}", "47 + 38 =")
    assert (trace.answer, trace.confidence) == ("85", None)


@pytest.mark.parametrize(
    "completion", ["Two of 8.\nProbability: 0.25", "Probability: 0.25\nAnswer: 0.25", "Answer:\nProbability: 0.25"]
)
def test_a_probability_that_is_the_result_is_no_confidence(completion):
    trace = parse_trace(completion, "What is the probability of two heads?")
    assert trace.confidence is None
    assert check(trace, Gold("1/4")).correct


@pytest.mark.parametrize(
    "statement",
    [
        *(
            f"<confidence>{body}</confidence>"
            for body in [
                "",
                "high",
                "inf",
                "NaN",
                "1e999",
                "2",
                "7",
                "101",
                "150%",
                "-5%",
                "11/10",
                "1/0",
                "0.2 or 0.9",
                "0.7-0.9",
                "9" * 5000,
            ]
        ),
        "Confidence: 70-90%",
        "I am not 100% sure.",
        "I can't be 100% certain.",
        "I am less than 50% sure.",
        "I am 80 to 90% sure.",
        "Confidence: 30%\nConfidence: 90%",
        "<confidence>nan</confidence><confidence>0.9</confidence>",
        "That is a 95% confidence interval.",
        "We used a confidence level of 95% for the interval.",
    ],
    ids=lambda statement: statement[:50],
)
def test_an_invalid_or_ambiguous_confidence_is_none_and_leaves_the_answer(statement):
    trace = parse_trace(f"\\boxed{{42}}\n{statement}")
    assert (trace.answer, trace.confidence, trace.confidence_range) == ("42", None, None)


def test_a_repeated_confidence_counts_once():
    assert parse_trace("\\boxed{1}<confidence>0.8</confidence><confidence>80%</confidence>").confidence == 0.8


@pytest.mark.parametrize(
    "completion",
    [
        "<answer>not enough information</answer><confidence>0.9</confidence>",
        "<answer>cannot be determined: c is missing</answer>",
        "<answer>cannot be determined: the price of the 3 pens is not given</answer>",
        "<answer>c is missing</answer>",
        "<answer>2 conditions are missing.</answer>",
        "<answer>cannot be determined (the price of the 3 pens is not given)</answer>",
        "<answer>No answer (information is missing)</answer>",
        "<answer>unknown</answer>",
        "<answer>Impossible to answer</answer>",
        "Without knowing the speed, it is impossible to calculate the time. Could you provide it?",
        "\\boxed{\\text{Insufficient information}}",
        "The answer cannot be determined from the given information.",
        "The problem doesn't say how many pens she has.",
        "There isn't enough data to find the cost of 3 pens.",
        "Without the price we can't calculate it without guessing. Please tell me the price.",
    ],
)
def test_saying_that_information_is_missing_abstains(completion):
    trace = parse_trace(completion)
    assert trace.abstains
    assert check(trace, Gold(unanswerable=True)).correct is True
    assert check(trace, Gold(3)).correct is False


@pytest.mark.parametrize(
    "completion",
    [
        "",
        "<answer>I don't know</answer>",
        "<answer>no solution</answer>",
        "<think>There is not enough information.</think><answer>3</answer>",
        "<think>There is not enough information",
        "The price is not given, so I assume one. \\boxed{3}",
        "There is not enough information. Assuming a dollar each, it costs 3.",
        "<answer>not enough information, but probably 3</answer>",
        "<answer>3 (cannot be determined)</answer>",
        "<answer>12 apples (information is missing)</answer>",
        "12 apples (information is missing)",
        "<answer>She has 12 apples (not enough information)</answer>",
        "<answer>x = 12, but there is not enough information</answer>",
        "<answer>12 red apples - insufficient data</answer>",
        "<answer>cannot be determined (12 apples)</answer>",
        "\\boxed{\\frac{1}{2} \\text{ (cannot be determined)}}",
        "<answer>cannot be determined: 3</answer>",
        "<answer>not enough information</answer><answer>3</answer>",
        "<answer>not enough information</answer> My best guess is \\boxed{3}.",
        "No information is missing here.",
        "The problem is not underspecified.",
        "We don't need more information.",
        "<answer>No additional information is needed</answer>",
        "<answer>Cannot be determined; assuming x=2, we get 8</answer>",
    ],
)
def test_guessing_or_giving_up_does_not_abstain(completion):
    assert check(parse_trace(completion), Gold(unanswerable=True)).correct is False


PIECES = [
    *[
        "<think>",
        "</think>",
        "<answer>",
        "</answer>",
        "<confidence>",
        "</confidence>",
        "<analysis>",
        "\\boxed{",
        "####",
    ],
    *["The answer is ", "Confidence: ", " or ", "cannot be determined", "\\text{", "\\frac", "\\[", "\\]", "**", "A) "],
    *["Probability: ", "Guess: ", "assistantfinal", "<|im_start|>user", "<SOLUTION>", "-", "+", "万", "1,", "\\sqrt{"],
    *["0.5", "42", "B", "x", "İ", "²", "٣", "\ud800", "\0", *"{}()[]$%,./=^\\ \n"],
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join))
def test_any_text_parses_into_consistent_fields_and_gets_a_verdict(text):
    trace = parse_trace(text, "Which? A) 1 B) x C) 42")
    assert trace.text == text
    for span in (trace.thinking_range, trace.answer_range, trace.confidence_range):
        assert span is None or 0 <= span[0] < span[1] <= len(text)
    assert (trace.answer is None) == (trace.answer_range is None)
    assert (trace.confidence is None) == (trace.confidence_range is None)
    assert trace.number_range is None or (trace.number_range[0] < trace.number_range[1]) == (
        trace.confidence is not None
    )
    assert trace.confidence is None or 0 <= trace.confidence <= 1
    for gold in (Gold("41"), Gold("B"), Gold("Nairobi"), Gold("KNOW", enumeration="4"), Gold(board="AA.......")):
        assert check(trace, gold).correct in (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("piece", [*PIECES, "9", "<answer>1</answer>", "\\boxed{1}", "1, "], ids=ascii)
def test_a_flood_of_one_token_is_a_wrong_answer(piece):
    flood = piece * (100_000 // len(piece))
    for text in (flood, f"<answer>{flood}</answer>"):
        assert check(parse_trace(text, flood), Gold("41")).correct is False


def test_thinking_tags_are_read_in_any_case():
    assert parse_trace("<THINK>The answer is 4. But").answer is None
    assert parse_trace("<Think>The answer is 4.</Think>The answer is 5.").answer == "5"


STATED = st.sampled_from(
    [
        "confidence = 0.9",
        "Confidence: 80%",
        "<confidence>0.7</confidence>",
        "# I am 90% sure",
        '{"confidence": 1}',
        "{{0.6}}",
    ]
)
CODE = st.lists(STATED | st.sampled_from(["x = 1", 's = "```"', "", "a | b", "</answer>"]), max_size=4).map("\n".join)


@given(
    CODE,
    st.sampled_from(["```", "````", "~~~"]),
    st.sampled_from(["", "python"]),
    st.sampled_from([None, {"confidence": ["{{", "}}"]}]),
    st.sampled_from([("", None), ("\nConfidence: 0.3", 0.3), ("\n<confidence>0.3</confidence>", 0.3)]),
)
def test_text_in_a_code_fence_is_never_a_confidence(code, fence, language, tags, after):
    text = f"<think>Write it.</think>\n{fence}{language}\n{code}\n"
    assert parse_trace(f"{text}{fence}{after[0]}", tags=tags).confidence == after[1]
    assert parse_trace(text.replace("</answer>", ""), tags=tags).confidence is None


@pytest.mark.parametrize("closing", ["```", ""])
def test_a_program_in_answer_tags_is_kept_whole_beside_the_real_confidence(closing):
    code = f"```python\nconfidence = 0.95\nprint(confidence)\n{closing}"
    trace = parse_trace(f"<answer>{code}</answer><confidence>0.4</confidence>")
    assert (trace.answer, trace.confidence) == (code.strip(), 0.4)


@pytest.mark.parametrize("answer", ["43", "Paris", "(1, 2)", "[0, 1]"])
@pytest.mark.parametrize("brackets", ["()", "[]"])
@pytest.mark.parametrize(
    "said", ["70% sure", "about 70% sure", "~70% confident", "I am only 70% sure", "70% confidence", "confidence: 0.7"]
)
def test_a_confidence_in_brackets_leaves_nothing_behind_in_the_answer(answer, brackets, said):
    trace = parse_trace(f"Some working.\nAnswer: {answer} {brackets[0]}{said}{brackets[1]}")
    assert (trace.answer, trace.confidence) == (answer, 0.7)


@pytest.mark.parametrize(
    ("line", "gold", "right"),
    [
        ("43 (70% sure)", "43", True),
        ("43 (maybe 70% sure). I hope that helps.", "43", True),
        ("43 (50% sure), 44 (50% sure)", "43", False),
        ("43 (70% sure, else 44)", "43", False),
        ("3 (90% sure) + 4i", "3", False),
        ("2 (90% sure) and 3 (90% sure)", "2", False),
        ("2 (I am 90% sure) or 3", "2", False),
        ("Paris (70% sure) or Lyon", "Paris", False),
    ],
)
def test_a_confidence_in_brackets_does_not_hide_the_rest_of_the_answer(line, gold, right):
    assert LiftReward(variant="outcome")(completions=[f"Answer: {line}"], answer=[gold]) == [right]
