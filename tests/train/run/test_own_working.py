import random

import pytest
from bpe import codec as smollm2_codec
from own_tags import BRACKETS
from recipes import read_rows, tiny_config
from tiny import tiny_model_dir, tiny_problems

from liftrl.rewards.base.atomic import write_jsonl
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.parsing.tags import read_tags
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.scripts.main import main
from liftrl.train.config.load import load_config
from liftrl.train.run import start_model, warmup
from liftrl.train.run.own_working import sample_working
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Sample

ROW = {"prompt": "What is 6*7?", "answer": "42"}
WORKING = "Six sevens make 6*7=41."
CODE = "```python\ndef f():\n    return 1\n```"


class Scripted:
    """A model whose reply is a function of the text so far."""

    def __init__(self, codec, reply):
        self.codec, self.reply = codec, reply

    def sample(self, requests, max_tokens, **_):
        texts = [self.reply(self.codec.decode(request.ids)) for request in requests]
        return [Sample([*self.codec.tokens(text), self.codec.eos_ids[0]][:max_tokens], [], []) for text in texts]


def demos(reply, row=ROW, codec=None, max_tokens=64):
    codec = codec or smollm2_codec()
    sampler = Scripted(codec, reply if callable(reply) else lambda _: reply)
    kept, _ = sample_working(sampler, codec, [row], 1, max_tokens, 0, gold="answer" in row)
    return [worked.demo(row, random.Random(0)).first.partition("\n<confidence>")[0] for _, worked in kept[:1]]


@pytest.mark.parametrize(
    "reply",
    [
        f"{WORKING}\nThe answer is 41.",
        f"{WORKING}\n#### 41\nThe answer is: 41",
        f"<think>{WORKING}</think>So it is \\boxed{{41}}. Confidence: 0.99",
        f"<think>\n\n</think>{WORKING}\n<answer>41</answer>",
    ],
)
def test_a_demo_ends_with_the_answer_that_its_working_came_to_and_not_the_gold(reply):
    assert demos(reply) == [f"<think>\n{WORKING}\n</think>\n<answer>41</answer>"]


@pytest.mark.parametrize("reply", ["<answer>42</answer>", "42", f"{WORKING} The answer is 41 or 42.", WORKING * 9])
def test_a_reply_with_no_working_no_single_answer_or_no_end_is_no_demo(reply):
    assert demos(reply, max_tokens=8) == []


def test_a_model_that_answers_at_once_is_led_in_and_a_slow_one_gets_more_tokens():
    (led,) = demos(lambda text: f"{WORKING} <answer>41</answer>" if "step by step" in text else "<answer>41</answer>")
    assert parse_trace(led).thinking.endswith(WORKING)
    assert demos(f"{WORKING}\nThe answer is 41.", max_tokens=8)


@pytest.mark.parametrize("opened", [False, True])
@pytest.mark.parametrize("marks", [("[THINK]", "[/THINK]"), ("<|begin_of_thought|>", "<|end_of_thought|>")])
def test_a_model_keeps_its_own_thinking_marks(marks, opened):
    row = {**ROW, "prompt": ROW["prompt"] + marks[0] * opened}
    reply = f"{marks[0] * (not opened)}{WORKING}{marks[1]}The answer is 41."
    assert demos(reply, row) == [f"{marks[0]}\n{WORKING}\n{marks[1]}\n<answer>41</answer>"]


def test_a_reply_in_the_users_marks_is_read_in_them():
    codec = Codec(smollm2_codec().tokenizer, tags=read_tags(BRACKETS))
    expected = f"<think>\n{WORKING}\n</think>\n<answer>41</answer>"
    assert demos(f"<work>{WORKING}</work>[[41]] {{{{0.9}}}}", codec=codec) == [expected]


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (f"We need a function.\n{CODE}\nIt returns 1.", CODE),
        (f"<think>We need a function.</think>Here it is:\n{CODE}", CODE),
        ("We need a function.\n\nRoses bloom at dusk", "Roses bloom at dusk"),
    ],
)
def test_with_no_gold_answer_a_program_or_a_passage_is_the_answer(reply, answer):
    assert demos(reply, {"prompt": "Write it."}) == [
        f"<think>\nWe need a function.\n</think>\n<answer>{answer}</answer>"
    ]


@pytest.fixture
def taught(tmp_path, monkeypatch):
    """The demos of the warm-up that a config runs on these rows, by the real start model."""
    monkeypatch.setenv("LIFTRL_CACHE", str(tmp_path / "cache"))
    tiny_model_dir()  # It is cached, so it must be made while `warm_up` is still the real one.

    def run(rows, **settings):
        seen = []
        monkeypatch.setattr(warmup, "warm_up", lambda _model, _codec, demo, *_, **__: seen.extend(map(demo, range(60))))
        settings = {"warmup": {"steps": 4}, "dataset_name": "rows.jsonl", **settings}
        config = load_config(tiny_config(tmp_path / "run", **settings))
        start_model.warmed_up(config, start_model.start_codec(config), rows)
        return [(demo.prompt, parse_trace(demo.first)) for demo in seen]

    return run


def bare_rows(count=16):
    return [{"prompt": row["prompt"], "answer": "123456"} for row in tiny_problems(count)]


def test_a_mixed_set_teaches_its_solutions_and_the_models_working_on_the_rest(taught):
    solved = [{"prompt": f"What is {n}+1?", "answer": n + 1, "solution": f"{n}+1={n + 1}."} for n in range(8)]
    ungraded = [{"prompt": row["prompt"], "answer": None} for row in tiny_problems(4, held_out=True)]
    found = taught([*solved, *bare_rows(), *ungraded, {"prompt": "What is x?", "answer": None, "unanswerable": True}])
    assert all(trace.thinking and trace.answer != "123456" and trace.confidence is not None for _, trace in found)
    given = {row["prompt"]: (row["solution"], str(row["answer"])) for row in solved}
    own = [trace for prompt, trace in found if not isinstance(prompt, str)]
    assert 30 < len(own) < 55
    assert all(given[prompt] == (trace.thinking, trace.answer) for prompt, trace in found if str(prompt) in given)


@pytest.mark.slow
def test_the_cache_follows_the_token_limit_only_where_the_model_is_sampled(taught):
    solved = [{**row, "solution": "1+1=2."} for row in bare_rows()]
    assert taught(solved) and not taught(solved, max_completion_length=70)
    assert taught(bare_rows()) and taught(bare_rows(), max_completion_length=70)
    assert not taught(bare_rows(), learning_rate=0.5, temperature=0.1)


def test_the_models_own_working_can_replace_the_solutions(taught):
    solved = [{**row, "solution": "1+1=2."} for row in bare_rows()]
    found = taught(solved, warmup={"steps": 4, "own_working": True})
    assert all(trace.thinking not in ("", "1+1=2.") and trace.answer != "123456" for _, trace in found)
    with pytest.raises(InputError, match=r"warmup\.own_working is set, but none"):
        taught(solved, warmup={"steps": 4, "own_working": True, "max_tokens": 1})


def test_a_template_still_teaches_the_gold_answer(taught):
    found = taught(bare_rows(), warmup={"steps": 4, "template": "{answer}\nConfidence: {confidence}"})
    assert {trace.answer for _, trace in found} == {"123456"}


def test_a_model_whose_working_never_ends_is_refused_and_one_with_none_loses_none(taught, caplog, monkeypatch):
    with pytest.raises(InputError, match=r"within 8 tokens\. Raise warmup\.max_tokens"):
        taught(bare_rows(), warmup={"steps": 4, "max_tokens": 1})
    mute = lambda _, codec: Scripted(codec, lambda _: "<answer>5</answer>")  # noqa: E731
    monkeypatch.setattr("liftrl.train.sampling.transformers_sampler.TransformersSampler", mute)
    found = taught([{"prompt": "2+2?", "answer": "4"}])
    assert {trace.answer for _, trace in found} == {"4"}
    assert "shows no working" in caplog.text


@pytest.mark.slow
def test_a_run_on_answer_only_rows_ends_with_a_model_that_still_shows_its_working(tmp_path, monkeypatch):
    monkeypatch.setenv("LIFTRL_CACHE", str(tmp_path / "cache"))
    write_jsonl(tmp_path / "rows.jsonl", [{key: row[key] for key in ("prompt", "answer")} for row in tiny_problems(60)])
    settings = {"warmup": {"steps": 40, "learning_rate": 1e-3}, "dataset_name": str(tmp_path / "rows.jsonl")}
    assert main(["train", tiny_config(tmp_path / "run", **settings)]) == 0
    traces = [parse_trace(row["completion"]) for row in read_rows(tmp_path / "run/traces/step-000002.jsonl")]
    assert len(traces) == 10 and all(trace.thinking for trace in traces)


def test_under_a_verifier_the_refusal_does_not_ask_for_solutions_that_would_be_ignored(taught):
    solved = [{**row, "solution": "1+1=2."} for row in bare_rows()]
    with pytest.raises(InputError, match=r"Your own function grades.* Raise warmup\.max_tokens, or set warmup\.steps"):
        taught(solved, warmup={"steps": 4, "max_tokens": 1}, reward={"correctness": "mine.tests_pass"})
