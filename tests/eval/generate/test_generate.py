"""`liftrl generate`, on the small trained model that a release stored."""

import json
import shutil

import pytest
from recipes import read_rows
from stored_runs import edit_json, stored_run

from liftrl.eval.audit import audit
from liftrl.eval.export import export
from liftrl.eval.generate import generate
from liftrl.eval.generate import run as run_module
from liftrl.eval.generate.attempts import Attempt
from liftrl.eval.runs.saved.model import find_model
from liftrl.eval.runs.saved.profile import Prompting
from liftrl.rewards.base.atomic import write_json, write_jsonl
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.scoring.rollout import Pass
from liftrl.scripts.main import main
from liftrl.train.config.load import load_config
from liftrl.train.run.problems import as_model_takes

PROBLEMS = [{"question": f"What is {a}*{b}+21?", "answer": a * b + 21, "id": a} for a in range(2, 8) for b in (4, 5)]
QUICK = {"gate": "off", "batch_size": 64}


@pytest.fixture
def run(tmp_path):
    return stored_run(tmp_path / "stored")


def command(run, *words, problems=PROBLEMS):
    write_jsonl(run.parent / "asked.jsonl", problems)
    return main(["generate", str(run), str(run.parent / "asked.jsonl"), "-o", str(out(run)), *map(str, words)])


def out(run):
    return run.parent / "out.jsonl"


def test_each_problem_gets_a_row_and_those_below_the_threshold_no_prediction(run, capsys):
    assert command(run, "--abstain_below", 0.5) == 0
    rows = read_rows(out(run))
    assert [row["columns"]["id"] for row in rows] == [problem["id"] for problem in PROBLEMS]
    assert {row["abstained"] for row in rows} == {True, False}
    for row in rows:
        trace = parse_trace(row["completion"])
        assert row["confidence"] == trace.confidence
        assert row["abstained"] == ((trace.confidence or 0) < 0.5)
        assert row["prediction"] == (None if row["abstained"] else trace.answer)
        assert row["correct"] == (trace.answer == row["answer"])
    assert "wrong, of those" in capsys.readouterr().out


def test_audit_grades_withheld_answers_and_takes_the_confidence_of_the_vote(run):
    stale = [{**problem, "response": "<answer>1</answer>", "is_correct": True} for problem in PROBLEMS]
    result = generate(run, stale, out(run), samples=3, abstain_below=0.3, **QUICK)
    rows = result.rows
    assert rows == read_rows(out(run)) and 0 < result.coverage < 1
    assert any(row["confidence"] != parse_trace(row["completion"]).confidence for row in rows)
    right = [parse_trace(row["completion"]).answer == row["answer"] for row in rows]
    for regrade in (False, True):
        found = audit(out(run), regrade=regrade).to_json()
        assert (found["traces"], found["accuracy"]) == (len(rows), pytest.approx(sum(right) / len(rows)))
        assert found["mean_confidence"] == pytest.approx(sum(row["confidence"] for row in rows) / len(rows))
    assert audit(out(run), where={"abstained": False}).to_json()["accuracy"] == pytest.approx(1 - result.error.value)


def test_questions_need_no_gold_answer_and_one_that_cannot_be_read_loses_no_row(run):
    result = generate(run, ["What is 2*3+4?", {"prompt": "What is 2*3+5?", "answer": "{"}], **QUICK)
    assert [row["correct"] for row in result.rows] == [None, None] and result.error.value is None
    assert "1 of 2 rows have a gold answer that cannot be read" in str(result)
    assert command(run, problems=[{"question": "What is 2*3+4?", "task": "algebra"}]) == 0
    assert audit(out(run)).to_json()["accuracy"] is None


def test_the_gate_of_the_run_gives_a_second_look_to_the_highest_entropies(run):
    ((low, high),) = find_model(run).profile.run_gate.ranges
    attempts = [row["attempts"][0] | row for row in generate(run, PROBLEMS * 2).rows]
    looked = [each for each in attempts if each["second_pass"] is not None]
    assert high is None and 0 < len(looked) < len(attempts) / 2
    assert looked == [each for each in attempts if each["entropy"] > low]
    for each in looked:
        answers = parse_trace(each["second_pass"]).answer is not None
        assert each["completion"] == each["second_pass" if answers else "first_pass"]


@pytest.mark.slow
@pytest.mark.parametrize("style", ["turn", "rewind"])
def test_the_gate_of_a_study_is_its_quantiles_of_the_entropies_that_it_saw(run, style):
    gate = {"mode": "entropy", "quantile": 0.2, "upper_quantile": 0.8, "cue": "verify", "style": style, "max_tokens": 9}
    study = {"sampling": {"temperature": 0.7}, "recommendation": {"config": {"reconsider": gate}}}
    write_json(run / "study/study.json", study)
    write_jsonl(run / "study/study_traces.jsonl", [{"entropy": index / 1000} for index in range(1001)])
    assert find_model(run).profile.study_gate.ranges == [pytest.approx((0.2, 0.8))]
    rows = generate(run, PROBLEMS[:4], gate="study").rows
    assert rows == generate(run, PROBLEMS[:4], gate=run / "study").rows
    assert rows[0]["settings"]["temperature"] == 0.7
    assert {row["attempts"][0]["cue"] for row in rows} - {None} == {"Before I commit, I will check each step again."}
    write_json(run / "study/study.json", {**study, "recommendation": {"config": None}})
    with pytest.raises(InputError, match="recommends no gate"):
        generate(run, PROBLEMS, gate=run / "study")


@pytest.mark.slow
def test_a_file_cut_anywhere_resumes_to_the_very_same_bytes(run):
    options = {"samples": 2, "batch_size": 6, "max_tokens": 40, "vote": "majority"}
    generate(run, PROBLEMS[:5], out(run), **options)
    whole = out(run).read_bytes()
    first = whole.index(b"\n") + 1
    for size in (7, first + 500, len(whole) - 1):
        out(run).write_bytes(whole[:size])
        generate(run, PROBLEMS[:5], out(run), **options)
        assert out(run).read_bytes() == whole


def test_rows_are_on_disk_before_the_next_batch_and_the_file_is_held(run, monkeypatch):
    real, seen = run_module.attempt_batch, []

    def watched(*arguments):
        seen.append(len(read_rows(out(run))))
        with pytest.raises(InputError, match="Another `liftrl generate` is writing"):
            generate(run, PROBLEMS[:6], out(run))
        return real(*arguments)

    monkeypatch.setattr(run_module, "attempt_batch", watched)
    generate(run, PROBLEMS[:6], out(run), batch_size=2, max_tokens=2, gate="off")
    generate(run, PROBLEMS[:6], out(run), batch_size=2, max_tokens=2, gate="off")
    assert seen == [0, 2, 4]


def test_a_file_made_otherwise_is_refused_and_left_as_it_is(run):
    options = {"max_tokens": 2, **QUICK}
    generate(run, PROBLEMS, out(run), **options)
    out(run).write_bytes(torn := out(run).read_bytes()[:-9])
    for name, model, problems, change in (
        ("seed", run, PROBLEMS, {"seed": 1}),
        ("abstain_below", run, PROBLEMS, {"abstain_below": 0.5}),
        ("prompting", run, PROBLEMS, {"system_prompt": "default"}),
        ("gate", run, PROBLEMS, {"gate": "run"}),
        ("problems", run, PROBLEMS[::-1], {}),
        ("model", run / "checkpoint-2", PROBLEMS, {}),
    ):
        with pytest.raises(InputError, match=rf"other settings \({name}\)"):
            generate(model, problems, out(run), **options | change)
    assert out(run).read_bytes() == torn
    for text, message in ((torn.split(b"\n", 1)[1], "moved or removed"), (b"my notes", "not as"), (b"{}\n", "not as")):
        out(run).write_bytes(text)
        with pytest.raises(InputError, match=message):
            generate(run, PROBLEMS, out(run), **options)
        assert out(run).read_bytes() == text


def test_a_resume_is_refused_after_anything_that_changes_rows_was_edited(run):
    options, problems = {"max_tokens": 2, **QUICK}, [{**problem, "subject": "sums"} for problem in PROBLEMS[:3]]
    generate(run, problems, out(run), **options)
    out(run).write_bytes(torn := out(run).read_bytes()[:-9])

    def refused(name, problems=problems):
        with pytest.raises(InputError, match=rf"other settings \({name}\)"):
            generate(run, problems, out(run), **options)
        assert out(run).read_bytes() == torn

    refused("columns", [*problems[:2], {**problems[2], "subject": "other"}])
    refused("columns", [{**problem, "facts": ["A fact."]} for problem in problems])
    for file, old, new, name in (
        ("final/chat_template.jinja", "{%", "Hi{%", "chat_template, tokens"),
        ("final/chat_template.jinja", "{%", "{% if messages | length > 1 %}Hi{% endif %}{%", "chat_template"),
        ("final/generation_config.json", '"eos_token_id": 1', '"eos_token_id": 7', "tokens"),
        ("final/config.json", "10000.0", "500.0", "model_config"),
        ("run.json", '"config": {', '"config": {"top_p": 0.5, ', "filters"),
    ):
        text = (run / file).read_text()
        (run / file).write_text(text.replace(old, new, 1))
        refused(name)
        (run / file).write_text(text)
    assert len(generate(run, problems, out(run), **options).rows) == 3


def test_a_file_of_an_earlier_release_is_resumed(run):
    rows = generate(run, PROBLEMS[:3], max_tokens=2, **QUICK).rows
    later = ("filters", "columns", "chat_template", "tokens", "model_config", "vllm_args", "plugins")
    settings = {name: value for name, value in rows[0]["settings"].items() if name not in later}
    write_jsonl(out(run), [{**rows[0], "format_version": 2, "settings": settings}])
    assert generate(run, PROBLEMS[:3], out(run), max_tokens=2, **QUICK).rows[1:] == rows[1:]


def test_a_row_with_no_answer_is_not_answered_and_not_wrong(run, monkeypatch):
    texts = ["<answer>29</answer><confidence>0.6</confidence>", "<confidence>0.9</confidence>", "", "<think>2*"]
    attempts = [[Attempt(Pass(parse_trace(text)), 1)] for text in texts]
    monkeypatch.setattr(run_module, "attempt_batch", lambda *_: attempts)
    for options in ({}, {"abstain_below": 0.5}):
        result = generate(run, PROBLEMS[:4], **options)
        assert (result.coverage, result.error.value) == (0.25, 0) and "75" not in str(result)
        assert "3 of 4 rows have no answer" in str(result)


def test_held_out_samples_with_no_answer_are_not_wrong_in_a_threshold_or_on_the_card(run):
    template = read_rows(run / "traces/step-000004.jsonl")[0]

    def sample(problem, answers):
        annotation = {**template["annotation"], "confidence": 0.9 - 0.1 * answers, "correct": answers}
        return (
            template
            | {"problem_id": str(problem), "completion": "<answer>1</answer>" * answers}
            | {"annotation": annotation}
        )

    write_jsonl(run / "traces/step-000004.jsonl", [sample(problem, problem % 4 == 0) for problem in range(160)])
    fitted = generate(run, PROBLEMS[:2], target_error=0.1).threshold
    assert (fitted.value, fitted.coverage, fitted.error.value) == (0.8, 0.25, 0)
    card = (export(run, run.parent / "exported") / "README.md").read_text()
    assert "| 0 | 25.0% | 0.0% |" in card and "| 0.9 | 0.0% |" in card


@pytest.mark.slow
def test_the_filters_of_the_run_are_sampled_with_and_a_threshold_needs_the_same(tmp_path):
    run, plain = stored_run(tmp_path / "stored", top_p=1e-6), stored_run(tmp_path / "plain")

    def texts(model, **options):
        return [row["completion"] for row in generate(model, PROBLEMS, **QUICK | options).rows]

    model = export(run, tmp_path / "model")
    assert texts(run) == texts(model) == texts(plain, temperature=0) != texts(plain)
    assert "`top_p=1e-06`" in (model / "README.md").read_text()
    assert generate(model, PROBLEMS, target_error=0.97).rows[0]["settings"]["filters"] == {"top_p": 1e-6}
    # As an earlier release's `track` left it: evaluated without the run's filters.
    (tracked := run / "track/temperature-1").mkdir(parents=True)
    for name in ("traces", "drift.jsonl", "drift_settings.json"):
        (run / name).rename(tracked / name)
    with pytest.raises(InputError, match="evaluation had no filters"):
        generate(run, PROBLEMS, target_error=0.97)


def test_a_prompt_that_is_too_long_is_named_before_any_weights_are_loaded(run, monkeypatch, capsys):
    monkeypatch.setattr(run_module.Backend, "open", lambda *_: pytest.fail("weights were loaded"))
    assert command(run, problems=[{"problem_id": "long", "question": "1+" * 600}, *PROBLEMS[:1]]) == 2
    assert "the prompt of 'long' (1,202 tokens)" in capsys.readouterr().err and not out(run).exists()


@pytest.mark.slow
@pytest.mark.parametrize("words", [["--abstain_below", 0.5], ["--samples", 3]])
def test_a_model_that_states_no_confidence_gets_a_message_and_no_file(run, capsys, words):
    words = [*words, "--max_tokens", 3, "--gate", "off"]
    assert command(run, *words) == 2
    assert "stated no confidence" in (message := capsys.readouterr().err) and "--max_tokens" in message
    assert not out(run).exists()
    assert command(run, *words, "--samples", 3, "--vote", "majority") == 0


@pytest.mark.slow
def test_a_target_error_is_fitted_on_the_held_out_samples_as_they_would_have_voted(run, caplog):
    # Alone, a sample at 0.8 is right; so is a pair of them, and a split pair is not.
    template = read_rows(run / "traces/step-000004.jsonl")[0]

    def sample(problem, answer, confidence):
        annotation = {**template["annotation"], "confidence": confidence, "correct": answer == 1}
        return {**template, "problem_id": str(problem), "completion": f"<answer>{answer}</answer>"} | {
            "annotation": annotation
        }

    pairs = [((1, 0.8), (1, 0.8)), ((2, 0.6), (3, 0.2))]
    rows = [sample(problem, *each) for problem in range(120) for each in pairs[problem % 2]]
    write_jsonl(run / "traces/step-000004.jsonl", rows)
    for samples, threshold in ((1, 0.8), (2, pytest.approx(8 / 9))):
        result = generate(run, PROBLEMS, target_error=0.1, samples=samples)
        fitted = result.threshold
        assert (fitted.value, fitted.coverage, fitted.error.value) == (threshold, 0.5, 0)
        assert all(row["abstained"] == ((row["confidence"] or 0) < fitted.value) for row in result.rows)
    assert "gate is left shut" in caplog.text and result.rows[0]["settings"]["gate"] is None
    assert generate(run, PROBLEMS[:2], target_error=0.7, samples=2).threshold.value == pytest.approx(3 / 7)
    for change, named in (({"samples": 3}, "2 samples"), ({"gate": "run"}, "no second"), ({"temperature": 0}, "temp")):
        with pytest.raises(InputError, match=rf"evaluation had {named}.*--fit_on"):
            generate(run, PROBLEMS, target_error=0.1, **change)


def test_any_model_fits_its_target_error_on_an_earlier_file_with_the_same_settings(run):
    model, options = shutil.copytree(run / "final", run.parent / "alone"), {"system_prompt": "none", "max_tokens": 64}
    with pytest.raises(InputError, match="no held-out evaluation"):
        generate(model, PROBLEMS, target_error=0.9, **options)
    graded = generate(model, PROBLEMS, out(run), **options)
    fitted = generate(model, PROBLEMS[:2], target_error=0.99, fit_on=out(run), seed=1, **options).threshold
    assert (fitted.coverage, fitted.error) == (1, graded.error)
    with pytest.raises(InputError, match=r"other settings \(samples\)"):
        generate(model, PROBLEMS, target_error=0.99, fit_on=out(run), samples=2, **options)


@pytest.mark.slow
def test_the_tags_of_the_run_read_the_replies_in_every_command(tmp_path):
    run = stored_run(tmp_path / "stored", tags={"answer": ["<confidence>", "</confidence>"], "confidence": ["{", "}"]})
    rows = generate(run, PROBLEMS[:4], out(run), **QUICK).rows
    standard = [parse_trace(row["completion"]) for row in rows]  # By the run's tags, the confidence is one more answer.
    assert [row["prediction"] for row in rows] == [f"{each.answer}, {each.confidence}" for each in standard]
    assert main(["annotate", str(out(run)), "-o", str(tmp_path / "again.jsonl")]) == 0
    assert [row["annotation"]["answer"] for row in read_rows(tmp_path / "again.jsonl")] == [
        row["prediction"] for row in rows
    ]
    assert main(["study", str(run), "--cues", "verify", "--samples", "2"]) == 0
    assert json.loads((run / "study/study.json").read_text())["accuracy"] == 0


@pytest.mark.parametrize("chats", [True, False])
@pytest.mark.parametrize("keys", [{}, {"system_prompt": None}, {"prompt_template": "Q: {prompt}\nA:"}])
def test_a_problem_is_prompted_as_in_training_and_only_once(run, keys, chats):
    edit_json(run / "run.json", lambda record: (record["config"].pop("system_prompt"), record["config"].update(keys)))
    prompting = find_model(run).profile.prompting
    for prompt in ("Why?", [{"role": "user", "content": [{"type": "text", "text": "Why?"}]}]):
        trained = as_model_takes([{"prompt": prompt}], load_config(run), chats)[0]["prompt"]
        assert prompting.apply(prompt, chats) == prompting.apply(trained, chats) == trained


def test_a_system_message_that_all_problems_of_the_run_brought_is_its_prompt(run):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    write_jsonl(run / "held_out.jsonl", [{"problem_id": "1", "prompt": turns, "answer": "1"}])
    assert find_model(run).profile.prompting == Prompting("Be brief.")


def test_study_puts_new_problems_in_the_prompt_template_of_the_run(tmp_path):
    run = stored_run(tmp_path / "stored", prompt_template="Q: {prompt} ")
    words = ["--dataset_name", run.parent / "problems.jsonl", "--max_problems", 2, "--max_tokens", 2]
    assert main(["study", str(run), *map(str, words)]) == 0
    assert all(row["prompt"].startswith("Q: What") for row in read_rows(run / "study/study_traces.jsonl"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--abstain_below", 70], "from 0 to 1"),
        (["--abstain_below", "nan"], "must be a number"),
        (["--samples", 0], "at least 1"),
        (["--samples", 2, "--temperature", 0], "all samples are the same"),
        (["--vote", "majority"], "agrees with itself"),
        (["--abstain_below", 0.5, "--target_error", 0.1], "chooses the threshold"),
        (["--target_error", 0.05], "cannot show an error"),
        (["--gate", "nowhere"], "has no study.json"),
        (["-o", "asked.jsonl"], "is the input"),
        (["-o", "out.jsonl.gz"], "cannot be compressed"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(run, capsys, monkeypatch, words, message):
    monkeypatch.chdir(run.parent)
    assert command(run, *words) == 2
    assert message in capsys.readouterr().err
    assert not list(run.parent.glob("out*"))
