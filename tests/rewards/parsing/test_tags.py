"""A user's own marks are read as the standard ones are."""

import csv
import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_tags import BRACKETS, KINDS

from liftrl.rewards import InputError, LiftReward, RuleLabeller, parse_trace
from liftrl.rewards.files.traces import read_traces
from liftrl.rewards.parsing.tags import in_own_marks, read_tags
from liftrl.scripts.main import main

PROMPT = "What is 12*7+5?"
STEPS = ["12*7=84.", "84+5=89.", "12*7=82.", "Wait, that is wrong.", "Maybe I am not sure.", "So it is 89.", "84+5=89"]
ANSWERS = ["89", "88", r"\frac{178}{\sqrt{4}}", "(0, 1]", "not enough information"]


def seen(text, tags):
    (scored,) = LiftReward(tags=tags).score_batch([PROMPT], [text], answer=["89"])
    trace = scored.rollout.first.trace
    assert trace.text == text
    (labels,) = RuleLabeller().label([trace], [scored.correct])
    parts = [span and text[slice(*span)] for span in (trace.thinking_range, trace.answer_range, trace.number_range)]
    steps = [(step.text, step.values) for step in scored.steps]
    return scored.terms, scored.scores, parts, steps, labels.behaviors, labels.failures, trace.unfinished


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@given(
    steps=st.lists(st.sampled_from(STEPS), min_size=1, max_size=4),
    answer=st.sampled_from(ANSWERS),
    confidence=st.sampled_from([None, "0.9", "35%", "1", "high"]),
    gap=st.sampled_from(["", " ", "\n"]),
    cut_off=st.booleans(),
)
def test_no_reward_step_or_label_depends_on_the_marks(kind, steps, answer, confidence, gap, cut_off):
    text = f"<think>{gap}{' '.join(steps)}"
    if not cut_off:
        text += f"{gap}</think>{gap}<answer>{answer}</answer>"
        text += f"{gap}<confidence>{confidence}</confidence>" if confidence else ""
    assert seen(in_own_marks(text, read_tags(KINDS[kind])), KINDS[kind]) == seen(text, None)


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_any_jumble_of_marks_gives_ranges_inside_the_text(kind, data):
    tags = read_tags(KINDS[kind])
    text = "".join(data.draw(st.lists(st.sampled_from([*tags.marks, "4", "0.5", " ", "a. ", "<think>"]), max_size=12)))
    trace = parse_trace(text, tags=tags)
    for span in filter(None, (trace.thinking_range, trace.answer_range, trace.confidence_range, trace.number_range)):
        assert 0 <= span[0] <= span[1] <= len(text)
    if trace.confidence is not None:
        assert float(text[slice(*trace.number_range)]) / trace.confidence_scale == pytest.approx(trace.confidence)


@pytest.mark.parametrize(
    ("text", "answer", "confidence"),
    [
        (r"<work>x</work>So $\frac{1}{\sqrt{2}}$. [[\frac{{1}}{{2}}]] {{0.9}}", r"\frac{{1}}{{2}}", 0.9),
        (r"It is $\frac{{1}}{{2}}$, so [[0.5]]", "0.5", None),
        ("With A = [[1, 2], [3, 4]], the trace is [[5]] {{80%}}", "5", 0.8),
        ("[[[[1, 2], [3, 4]]]]", "[[1, 2], [3, 4]]", None),
        ("[[(0, 1]]]{{1}}", "(0, 1]", 1),
        ("<work>[[3]] {{0.1}}</work>[[4]]{{0.7}}", "4", 0.7),
        ("{{0.7}} [[4]]", "4", 0.7),
        ("[[4]] {{0.2}} {{0.9}}", "4", None),
        ("<work>x</work>[[4", "4", None),
        ("[[4]]{{0.8", "4", 0.8),
        ("<work>So [[4]] {{0.9}}", None, None),
        (r"<think>x</think>\boxed{4} <confidence>0.6</confidence>", "4", 0.6),
    ],
)
def test_brackets_in_mathematics_are_not_taken_for_marks(text, answer, confidence):
    trace = parse_trace(text, tags=BRACKETS)
    assert (trace.answer, trace.confidence) == (answer, confidence)


def test_two_answers_in_own_marks_earn_nothing():
    assert LiftReward(tags=BRACKETS)(completions=["[[4]] [[5]]", "[[5]] [[4]]", "[[4]]"], answer=[4] * 3) == [0, 0, 1]


@pytest.mark.parametrize("kind", ["brackets", "same on both sides", "words", "only the thinking"])
def test_thinking_that_the_prompt_opened_stays_open(kind):
    tags = read_tags(KINDS[kind])
    opens, closes = tags.thinking
    for prompt in (
        f"Think between {opens} and {closes}. 6*7?\n{opens}\n",
        f"<|im_start|>user\n6*7?<|im_end|>\n<|im_start|>assistant\n{opens}First,",
        [{"role": "user", "content": "6*7?"}, {"role": "assistant", "content": opens}],
    ):
        assert parse_trace("The answer is 41.", prompt, tags).unfinished
        trace = parse_trace(f"It may be 41.{closes}The answer is 42.", prompt, tags)
        assert (trace.thinking, trace.answer, trace.prompt[-4:]) == ("It may be 41.", "42", "6*7?")
    assert parse_trace("The answer is 42.", f"6*7? Think between {opens} and {closes}", tags).answer == "42"


@pytest.mark.parametrize("opener", ["", "<start_working_out>"])
def test_unsloths_marks_need_no_tags(data_rows, opener):
    rows = data_rows("problems_gsm8k_test")[:31]
    form = "{opener}{solution}\nThat leaves 7 to check.<end_working_out><SOLUTION>{answer}</SOLUTION>"
    completions = [form.format(opener=opener, solution=row["solution"], answer=row["answer"]) for row in rows]
    prompts = [row["prompt"] + "<start_working_out>" * (not opener) for row in rows]
    answers = [row["answer"] for row in rows]
    reward = LiftReward(variant="outcome")
    assert reward(prompts, completions, answers) == [1] * 31
    assert reward(prompts, [text.partition("<end_")[0] for text in completions], answers) == [0] * 31


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ("[[", "must be a mapping"),
        ({"anwser": ["[[", "]]"]}, "Did you mean answer"),
        ({"answer": "[]"}, "an opening and a closing mark"),
        ({"answer": [[[]]]}, "each in quotes"),
        ({"answer": ["####", ""]}, "end of a line"),
        ({"answer": ["*", "*"], "confidence": ["*", "!"]}, "opens two parts"),
    ],
)
def test_bad_tags_are_refused_with_the_fix(tags, message):
    with pytest.raises(InputError, match=message):
        LiftReward(tags=tags)


def test_tags_stay_with_their_own_reward():
    own, plain = pickle.loads(pickle.dumps(LiftReward(tags=BRACKETS))), LiftReward()
    batch = {"completions": ["[[4]] {{1}} Not 5 or 6."], "answer": ["4"], "tags": [["algebra"]]}
    assert (own(**batch), plain(**batch)) == ([1.796], [0])


@pytest.mark.parametrize("by_flag", [True, False])
def test_annotate_takes_the_marks_from_a_flag_or_from_the_row(tmp_path, by_flag):
    text = "<work>12*7=84. Wait, I made a mistake. 84+5=89.</work>[[89]]{{0.7}}"
    row = {"prompt": PROMPT, "completion": text, "answer": "89", "tags": ["sums"] if by_flag else BRACKETS}
    (tmp_path / "in.jsonl").write_text(json.dumps(row))
    flags = ["--scorer", "equations", *["--tags", json.dumps(BRACKETS)] * by_flag]
    assert main(["annotate", str(tmp_path / "in.jsonl"), "-o", str(tmp_path / "out.jsonl"), *flags]) == 0
    found = json.loads((tmp_path / "out.jsonl").read_text())["annotation"]
    assert (found["correct"], found["confidence"]) == (True, 0.7)
    assert "Wait, I made a mistake." in [text[span["start"] : span["end"]] for span in found["spans"]]
    steps = found["scores"]["equations"]["steps"]
    assert [text[step["start"] : step["end"]] for step in steps if step["value"] == 1] == ["12*7=84.", "84+5=89."]


@pytest.mark.parametrize("spell", [json.dumps, str])
def test_a_csv_cell_may_spell_out_the_rows_marks(tmp_path, spell):
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["completion", "tags"], ["[[4]]", spell(BRACKETS)], ["4", "['sums']"]])
    assert [row.tags for row in read_traces(tmp_path / "in.csv")] == [read_tags(BRACKETS), None]


@pytest.mark.parametrize("ending", ["", "</think><answer>89</answer>"])
def test_progress_forces_an_answer_in_the_users_marks(monkeypatch, ending):
    """The same model, whose six tag tokens are spelled otherwise, gives the same step values."""
    from liftrl.rewards.parsing.tokens import Decoder
    from liftrl.rewards.records import Gold
    from liftrl.rewards.scorers.progress import Progress
    from liftrl.rewards.scorers.protocol import Policy
    from liftrl.rewards.scorers.steps import make_item
    from liftrl.train.lab import model as lab

    model, found = lab.lab_model(lab.lab_tokenizer(), width=32, layers=1).eval(), []
    for tags in (None, read_tags(BRACKETS)):
        monkeypatch.setattr(lab, "_TAGS", tags.marks if tags else lab._TAGS)
        trace = parse_trace(in_own_marks(f"<think>12*7=84. 84+5=89.{ending}", tags), PROMPT, tags)
        policy = Policy(model, Decoder(lab.lab_tokenizer(), tags=tags), "cpu")
        found.append(Progress()([make_item(trace, Gold("89"), {})], policy)[0].values)
    assert found[0] == found[1] and len(set(found[0])) == 2
