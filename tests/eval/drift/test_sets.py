"""Named evaluation sets, a judge on a sample, and what W&B shows of them, on the real trainer."""

import json
import shutil

import pytest
import wandb
from judge_server import error, findings, judge_server
from recipes import tiny_config
from tiny import tiny_problems, tiny_trainer
from wandb_file import read_history, read_records, wandb_files

from liftrl.eval import DriftCallback
from liftrl.eval.audit import audit
from liftrl.eval.runs.files import read_drift, read_traces, stored_sets
from liftrl.rewards import LiftReward
from liftrl.rewards.base.atomic import write_jsonl
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.judge import Judge, JudgeConfig
from liftrl.scripts.main import main
from liftrl.train.config.drift import DriftConfig

STEPS = {"max_steps": 2, "save_strategy": "steps", "save_steps": 1, "max_completion_length": 48}


def sets(*names, samples=2):
    """The set `seen` also holds training problems, which are left out with a warning."""
    held_out = tiny_problems(3, held_out=True)
    problems = {None: held_out, "seen": held_out[:2] + tiny_problems(2), "z": held_out[:1]}
    return [DriftCallback(problems[name], name=name, every=1, samples=samples) for name in names]


def train(folder, callbacks, resume=None, **args):
    tiny_trainer(folder, args={**STEPS, **args}, callbacks=callbacks).train(resume and str(resume))
    return folder


def rows(folder):
    return {name: read_drift(found) for name, found in stored_sets(folder).items()}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    with wandb.init(dir=folder, mode="offline"):
        return train(folder, sets("z", "seen", None), report_to="wandb")


def test_each_set_keeps_its_own_files_and_the_unnamed_one_stays_where_it_was(whole):
    found = rows(whole)
    assert {name: [(row["step"], row["prompts"]) for row in each] for name, each in found.items()} == {
        name: [(0, count), (1, count), (2, count)] for name, count in ((None, 3), ("seen", 2), ("z", 1))
    }
    assert found[None] == read_drift(whole) and len(read_traces(whole / "sets/seen", 2)) == 4


def test_the_headline_and_an_alert_are_read_back_from_an_offline_wandb_file(whole):
    (file,) = wandb_files(whole)
    last = {key: value for entry in read_history(file) for key, value in entry.items()}
    headline = {key.removeprefix("headline/"): value for key, value in last.items() if key.startswith("headline/")}
    assert {"accuracy", "gap", "hedging_rate", "reward", "seen_accuracy"} <= headline.keys() and len(headline) <= 10
    assert not any(key.startswith("z_") for key in headline)
    assert headline["mean_length"] == last["drift/mean_length"] == read_drift(whole)[-1]["mean_length"]
    assert headline["reward"] == last["train/reward"]
    assert last["drift-seen/entropy"] == rows(whole)["seen"][-1]["entropy"]

    records = read_records(file)
    (alert,) = [each.alert for each in records if each.HasField("alert") and "Held-out" in each.alert.title]
    assert (alert.title, alert.level) == ("seen: Held-out problems occur in training", "WARN")
    assert alert.text.startswith("Step 0, set seen: 2 of 4 held-out problems")
    defined = {each.metric.name: each.metric for each in records if each.HasField("metric")}
    hidden = {name for name, metric in defined.items() if metric.options.hidden}
    assert hidden == {key for key in last if key.endswith(("_ci_low", "_ci_high"))} != set()
    assert all(defined[f"headline/{key}"].summary.last for key in headline)


@pytest.mark.slow
def test_every_set_resumes_from_a_checkpoint_alone(whole, tmp_path):
    checkpoint = shutil.copytree(whole / "checkpoint-1", tmp_path / "copy")
    assert rows(train(tmp_path / "new", sets(None, "seen", "z"), checkpoint)) == rows(whole)
    with pytest.raises(InputError, match="for the set seen was measured with other settings"):
        train(tmp_path / "other", sets("seen", samples=3), checkpoint)


@pytest.mark.slow
def test_a_new_run_does_not_inherit_an_earlier_runs_sets_and_needs_no_unnamed_one(whole, tmp_path):
    folder = train(shutil.copytree(whole, tmp_path / "run"), sets("z"), max_steps=1)
    assert list(rows(folder)) == ["z"] and read_drift(folder / "sets/seen/earlier-drift-1") == rows(whole)["seen"]
    assert main(["report", str(folder)]) == 0
    assert "On the set z: From step 0 to 1" in (folder / "report.html").read_text()


@pytest.mark.parametrize("names", [(None, None), ("z", "z"), ("z", "Z")])
def test_two_sets_of_one_name_are_refused_before_training(names, tmp_path):
    with pytest.raises(InputError, match="would overwrite the other"):
        tiny_trainer(tmp_path, callbacks=[DriftCallback(tiny_problems(1), name=name) for name in names])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sets": ["ood.jsonl"]}, "a mapping from each set's name"),
        ({"sets": {"../up": "x"}}, "cannot name a set"),
        ({"sets": {"ood": {"dataset": "x"}}}, "Did you mean drift.sets.ood.dataset_name"),
        ({"sets": {"ood": {"dataset_name": "x", "problems": 0}}}, "drift.sets.ood.problems is 0"),
        ({"judge_sample": 0.1}, "there is no judge"),
        ({"judge_sample": 10, "labeller": "judge"}, "such as 0.1"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        DriftConfig(**settings)


@pytest.mark.slow
def test_a_configs_sets_go_through_train_track_and_the_report(tmp_path, capsys):
    write_jsonl(tmp_path / "ood.jsonl", [{"q": f"What is {n}*2+3?", "gold": 2 * n + 3} for n in range(5)])
    ood = {"dataset_name": str(tmp_path / "ood.jsonl"), "prompt_column": "q", "answer_column": "gold", "problems": 3}
    drift = {"problems": 2, "samples": 2, "sets": {"ood": ood, "made": "generated:arithmetic"}}
    run = tmp_path / "run"
    assert main(["train", tiny_config(run, drift=drift, max_steps=1, max_completion_length=32)]) == 0
    assert {name: each[-1]["prompts"] for name, each in rows(run).items()} == {None: 2, "made": 2, "ood": 3}
    assert "Evaluation sets" in (run / "report.html").read_text()

    write_jsonl(tmp_path / "more.jsonl", tiny_problems(1, held_out=True))
    assert main(["track", str(run), "--report_to", "none", "--set", f"more={tmp_path / 'more.jsonl'}"]) == 0
    tracked = rows(run / "track/temperature-1")
    assert {name: each[-1]["prompts"] for name, each in tracked.items()} == {None: 2, "made": 2, "more": 1, "ood": 3}
    assert "Temperature 1, set ood" in capsys.readouterr().out
    prompts = [read_traces(folder / "sets/ood", 0)[0].prompt for folder in (run, run / "track/temperature-1")]
    assert prompts[0] == prompts[1]


@pytest.mark.slow
def test_a_judge_labels_only_a_sample_and_corrects_the_rules_by_it(tmp_path):
    def down_at_the_end(request):
        return error(503) if len(read_drift(tmp_path)) == 2 else findings(request, planning="")

    with judge_server(down_at_the_end) as server:
        judge = Judge(JudgeConfig(model="stub", base_url=server.url, max_retries=0, cache_dir=None))
        train(tmp_path, [DriftCallback(tiny_problems(8, held_out=True), every=1, labeller=judge, judge_sample=0.4)])
        _, row, outage = read_drift(tmp_path)
        planning = row["behaviors"]["planning"]
        assert (row["labeller"], row["corrected_by"]) == ("rules", judge.name)
        assert planning["prevalence"] == 1 > planning["uncorrected"]["prevalence"]
        assert 2 < planning["counts"]["judged"] < 24 and "amplification" in planning["corrected"]
        assert outage["corrected_by"] is None and outage["behaviors"]["planning"]["amplification"] > -0.5
        assert "by rule alone" in outage["warnings"][0]
        again = audit(tmp_path, where={"step": 1}, baseline_where={"step": 0}).to_json()["behaviors"]["planning"]
        assert [again[key] for key in ("prevalence", "amplification")] == [1, 0]

        server.respond = lambda request: findings(request, planning="")
        flags = ["--judge_model", "stub", "--judge_base_url", server.url, "--judge_cache_dir", "none"]
        shutil.rmtree(tmp_path / "checkpoint-1")
        words = ["track", str(tmp_path), "--report_to", "none", "--base_model", str(tmp_path / "checkpoint-2")]
        assert main([*words, *flags, "--judge_sample", "0.4"]) == 0
    tracked = read_drift(tmp_path / "track/temperature-1")[-1]["behaviors"]["planning"]
    assert (tracked["prevalence"], tracked["counts"]["judged"]) == (1, planning["counts"]["judged"])


def test_traces_keep_a_users_own_marks_and_a_named_gold_column(tmp_path):
    tags = {"answer": ["<confidence>", "</confidence>"], "confidence": ["<answer>", "</answer>"]}
    problems = [{"prompt": row["prompt"], "truth": row["answer"]} for row in tiny_problems(3, held_out=True)]
    callback = DriftCallback(problems, answer_column="truth", samples=2, max_tokens=96)
    arguments = {"reward_funcs": LiftReward(tags=tags), "callbacks": [callback]}
    tiny_trainer(tmp_path, args={**STEPS, "max_steps": 1}, **arguments).train()
    traces = read_traces(tmp_path, 0)
    assert [each.trace.answer for each in traces] == [each.annotation.answer for each in traces]
    assert any(f"<confidence>{each.annotation.answer}<" in each.completion for each in traces)
    assert (
        json.loads((tmp_path / "traces/step-000000.jsonl").read_text().split("\n")[0])["tags"].items() >= tags.items()
    )
