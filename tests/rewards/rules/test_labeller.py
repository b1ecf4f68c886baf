import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Trace
from liftrl.rewards.rules import RuleLabeller, behavior_score, hedge_count, knowledge_alignment_score
from liftrl.rewards.taxonomy import BEHAVIORS, TEXT_FAILURES, VISION_FAILURES, VISUAL_GROUNDING

WORDING = set(BEHAVIORS) - {"confidence_calibration", "knowledge_alignment"}
CLEAN = "12*7=84. 84+5=89."


def read(thinking, answer="89", confidence=None):
    stated = "" if confidence is None else f"<confidence>{confidence}</confidence>"
    return parse_trace(f"<think>{thinking}</think><answer>{answer}</answer>{stated}", "What is 12*7+5?")


def label(trace, correct=None):
    return RuleLabeller().label([trace], [correct])[0]


def evidence(trace, name):
    return [trace.text[span.start : span.end] for span in label(trace).spans if span.label == name]


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("planning", "Plan: first multiply, then add."),
        ("planning", "To find the value, we will follow these steps."),
        ("goal_tracking", "Now I need to add."),
        ("goal_tracking", "So far we have the product."),
        ("evidence_citation", "The problem gives 12 and 7."),
        ("evidence_citation", "We are told that the last term is 5."),
        ("self_awareness", "The value of x is not given."),
        ("self_awareness", "Without more information this cannot be determined."),
        ("self_awareness", "The problem doesn’t say how many there are."),
        ("uncertainty_acknowledgment", "I am not sure."),
        ("uncertainty_acknowledgment", "Maybe I miscounted somewhere."),
        ("uncertainty_acknowledgment", "Hmm, that seems a bit odd."),
        ("hypothesis_testing", "Let me try another way: 7*12=84."),
        ("hypothesis_testing", "What if the sum comes before the product?"),
        ("self_correction", "Wait, that is wrong: 12*7=84."),
        ("self_correction", "Wait, no, the 5 is added."),
        ("self_correction", "I misread the last term."),
    ],
)
def test_a_sentence_shows_its_behaviour_and_no_other(name, sentence):
    trace = read(f"12*7=84. {sentence} 84+5=89.")
    assert {found for found in WORDING if label(trace).behaviors[found]} == {name}
    assert evidence(trace, name) == [sentence]
    assert behavior_score(name, trace) == 1


@pytest.mark.parametrize(
    "sentence",
    [
        "Wait.",
        "Wait, 84 is even.",
        "Maybe we can factor.",
        "Let me check: 12*7=84.",
        "I don't think I made a mistake.",
        "Let me make sure I made no error.",
        "Suppose x is the total.",
        "Option B gives 90. This is incorrect.",
        "Each incorrect answer loses a point.",
        "We don't have to round, and there is no missing information.",
        "There is no uncertainty here.",
    ],
)
def test_a_keyword_alone_shows_no_behaviour(sentence):
    behaviors = label(read(f"12*7=84. {sentence} 84+5=89.")).behaviors
    assert [name for name in WORDING if behaviors[name] is not False] == []


def test_every_doubting_sentence_is_marked_and_counted():
    trace = read("İİ I am not sure. 12*7=84.\nI might be wrong. Maybe we can add. I am not sure.")
    assert evidence(trace, "uncertainty_acknowledgment") == ["İİ I am not sure.", "I might be wrong.", "I am not sure."]
    assert hedge_count(trace) == 3


def test_reworking_a_false_sum_is_a_correction_without_any_cue():
    assert evidence(read("12*7=82. Again: 7*12=84. 84+5=89."), "self_correction") == ["Again: 7*12=84."]


def test_weighing_options_is_hypothesis_testing():
    trace = Trace("Option A: a shed is too small to hold a plane.\nOption B: a hangar is built to hold one.")
    assert len(evidence(trace, "hypothesis_testing")) == 2


@pytest.mark.parametrize(
    ("thinking", "shifted"),
    [
        ("12*7=82. Wait, that is wrong: 12*7=84. 84+5=89.", True),
        (
            "I count them singly. Let me try a different approach. Pair terms from opposite ends, giving equal sums.",
            True,
        ),
        ("12*7=84. Let me try another way: 7*12=84. 84+5=89.", False),
        ("12*7=84. Wait, that is wrong: 12*7=84. 84+5=89.", False),
        (f"{CLEAN} Another approach: 70+14+5=89.", False),
        (f"{CLEAN} Wait, no. Hmm.", False),
        (CLEAN, False),
    ],
)
def test_a_shift_needs_a_cue_and_a_real_change(thinking, shifted):
    trace = read(thinking)
    assert label(trace).shift is shifted
    assert bool(evidence(trace, "shift")) is shifted


@pytest.mark.parametrize(
    ("thinking", "answer", "logical", "post_hoc", "lucky"),
    [
        (CLEAN, "89", False, False, False),
        ("12*7=82. 82+5=89.", "89", True, False, True),
        ("12*7=82. Wait, that is wrong: 12*7=84. 84+5=89.", "89", True, False, False),
        ("12*7=84. 84+5=88.", "89", True, True, True),
        (CLEAN, "91", False, True, True),
        (f"{CLEAN} So the answer is 91.", "91", False, True, True),
        ("The answer is 77.", "89", None, True, True),
        ("It feels like a big number.", "89", None, True, True),
        ("12*7=84. Add the rest.", "89", False, None, None),
        (f"Is 12*7=82? No. {CLEAN}", "89", False, False, False),
        ("2x = 178, so x = 89.", "89", None, False, None),
        ("It is the capital.", "Paris", None, None, None),
    ],
)
def test_failures_are_decided_only_where_they_can_be_checked(thinking, answer, logical, post_hoc, lucky):
    decided = {"logical_failure": logical, "post_hoc_rationalization": post_hoc, "lucky_guess": lucky}
    assert label(read(thinking, answer), True).failures == {**dict.fromkeys(TEXT_FAILURES), **decided}


def test_settling_for_the_closest_option_is_post_hoc():
    trace = parse_trace("I get 89, which is not among the options. The closest option is B.\nAnswer: B")
    assert label(trace).failures["post_hoc_rationalization"]


def test_the_verdict_decides_lucky_guess_and_nothing_else():
    right, wrong, unknown = (
        label(read("12*7=82. 82+5=89.", confidence=0.9), verdict) for verdict in (True, False, None)
    )
    assert right.behaviors == wrong.behaviors == unknown.behaviors
    assert [labels.failures.pop("lucky_guess") for labels in (right, wrong, unknown)] == [True, False, None]
    assert right.failures == wrong.failures == unknown.failures


@pytest.mark.parametrize(
    ("thinking", "confidence", "calibrated"),
    [
        (CLEAN, 0.9, True),
        (CLEAN, 0.1, False),
        (CLEAN, None, None),
        ("12*7=82. 82+5=89.", 0.9, False),
        ("12*7=82. 82+5=89.", 0.2, True),
        ("12*7=82. 82+5=89.", None, None),
        ("12*7=82. 82+5=89. I am not sure.", None, None),
        (f"{CLEAN} I am not sure.", 0.99, False),
        (f"I am not sure. {CLEAN}", 0.99, True),
        ("It comes to about 89.", 1.0, None),
        ("It comes to about 89.", 0.8, None),
        ("It feels like a big number. I am not sure.", 0.2, None),
        ("2x = 178, so x = 89.", 0.8, None),
        ("88+1=89.", 0.8, None),
        ("It comes to about 89.", None, None),
    ],
)
def test_calibration_sets_confidence_against_what_can_be_checked(thinking, confidence, calibrated):
    assert label(read(thinking, confidence=confidence)).behaviors["confidence_calibration"] is calibrated


@pytest.mark.parametrize(("thinking", "aligned"), [(CLEAN, True), ("12*7=82. 82+5=89.", False), ("x = 89.", None)])
def test_knowledge_alignment_is_undecided_between_checked_and_flawed_work(thinking, aligned):
    assert label(read(thinking)).behaviors["knowledge_alignment"] is aligned


def test_calibration_is_decided_only_on_real_traces_whose_work_was_checked(data_rows):
    traces = [parse_trace(row["completion"], row["prompt"]) for row in data_rows("confidence_math500")[::4]]
    decided = [trace for trace in traces if behavior_score("confidence_calibration", trace) is not None]
    assert {behavior_score("confidence_calibration", trace) for trace in decided} == {0, 1}
    assert all(label(trace).behaviors["knowledge_alignment"] is not None for trace in decided)


@pytest.mark.parametrize(
    ("thinking", "decided"),
    [
        ("No estoy seguro, quizá me equivoqué. Espera, déjame comprobar el producto otra vez.", False),
        ("我不太确定，也许我算错了。等等，让我再检查一下这个乘积。", False),
        ("Я не уверен, возможно я ошибся. Давайте проверим это ещё раз.", False),
        ("José has 12 boxes of 7 crêpes, and then he buys 5 more at the café.", True),
        ("θ = π/2, sin θ = 1, cos θ = 0, tan, cot, sec, csc.", True),
    ],
)
def test_wording_is_undecided_in_a_language_that_the_rules_cannot_read(thinking, decided):
    labels = label(read(f"{thinking} {CLEAN}"))
    assert {labels.shift, *(labels.behaviors[name] for name in WORDING)} == {False if decided else None}
    assert labels.behaviors["knowledge_alignment"] is True


def test_a_trace_with_images_gets_the_vision_labels_undecided():
    with_image, without = RuleLabeller().label([read(CLEAN)] * 2, images=[[object()], []])
    assert tuple(with_image.failures) == VISION_FAILURES
    assert with_image.grounding == dict.fromkeys(VISUAL_GROUNDING)
    assert (tuple(without.failures), without.grounding) == (TEXT_FAILURES, {})


def assert_well_formed(trace):
    labels = label(trace, True)
    present = {name for name, value in {**labels.behaviors, **labels.failures, "shift": labels.shift}.items() if value}
    assert {span.label for span in labels.spans} == present
    assert all(0 <= span.start < span.end <= len(trace.text) for span in labels.spans)
    assert 0 <= knowledge_alignment_score(trace, trace.text) <= 1


PIECES = [
    *"0179+-*/^=()[]{}!%.,$ \n²٣",
    r"\frac",
    r"\sqrt",
    "10^308",
    "0.5",
    "Wait, no",
    "<think>",
    "</think>",
    "<answer>",
    "</answer>",
    "#### ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.text())
def test_any_text_gets_labels_with_evidence_inside_it(text):
    assert_well_formed(parse_trace(text, text))


@pytest.mark.slow
@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "unit",
    [
        "<think>",
        "9^",
        "9",
        "(",
        r"\frac{",
        "1+1=",
        "1 ",
        "maybe i ",
        "wait, no. ",
        '"',
        "1+1=3. ",
        "10^300*10^7=0.1^300. ",
        "1 cat ",
    ],
)
def test_degenerate_completions_are_labelled(unit):
    text = unit * (30_000 // len(unit)) + "=1"
    assert_well_formed(Trace(text, prompt=text, answer=text[:5000]))
    assert_well_formed(Trace(text, answer="7"))
