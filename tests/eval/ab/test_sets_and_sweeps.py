import json
import shutil

import pytest
import yaml
from simulated_runs import write_run

from liftrl.eval.ab.compare import compare_runs
from liftrl.eval.ab.config import load_ab_config
from liftrl.eval.ab.folder import write_plan
from liftrl.rewards.base.errors import InputError
from liftrl.scripts.main import main


@pytest.fixture
def load(tmp_path):
    def load(overrides=(), **settings):
        given = {"base": "lab", "seeds": [0, 1], "output_dir": str(tmp_path / "test"), **settings}
        (tmp_path / "test.yaml").write_text(yaml.safe_dump(given, sort_keys=False))
        return load_ab_config(tmp_path / "test.yaml", overrides)

    return load


@pytest.mark.parametrize("sweep", [{"reward.beta": [0, 0.3, 1]}, {"reward": {"beta": [0, 0.3, 1]}}])
def test_a_sweep_makes_an_arm_for_each_value(load, sweep):
    config = load(sweep=sweep)
    assert config.plan.arms == ("reward.beta=0", "reward.beta=0.3", "reward.beta=1") and not config.notes
    assert [run.values["reward"]["beta"] for run in config.runs] == [0, 0.3, 1] * 2
    assert len({run.config_file for run in config.runs}) == 6


def test_arms_and_several_settings_are_crossed(load):
    arms = {"lift": {}, "brier": {"reward": {"variant": "brier"}}}
    config = load(arms=arms, sweep={"warmup_steps": [0, 5], "reward.paid": [[], ["self_awareness"]]}, seeds=[0])
    assert len(config.runs) == 8 and config.plan.control == "lift+warmup_steps=0+reward.paid=none"
    assert config.runs[-1].values["reward"].items() >= {"variant": "brier", "paid": ["self_awareness"]}.items()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sweep": [0, 1]}, "Map each setting"),
        ({"sweep": {"reward.beta": 1}}, "List two values or more"),
        ({"sweep": {"reward.beta": [1, 1]}}, "twice"),
        ({"sweep": {"reward.bta": [0, 1]}}, "Did you mean reward.beta"),
        ({"sweep": {"seed": [0, 1]}}, "sets `seed`"),
        ({"sweep": {"drift.samples": [2, 4]}}, "Set it in the base"),
        ({"sweep": {"reward.beta": [0, 1]}, "arms": {"a": {"reward": {"beta": 2}}}}, "which `sweep` sets too"),
    ],
)
def test_a_bad_sweep_is_explained(load, settings, message):
    with pytest.raises(InputError, match=message):
        load(**settings)


@pytest.mark.slow
def test_a_sweep_of_beta_says_which_beta_it_is_and_its_report_plots_the_response(load, capsys):
    assert "KL coefficient" in load(["--beta", "0.1"], arms={"a": {}, "b": {}}).notes[0]
    config = load(sweep={"beta": [0.1, 0]})
    assert "It is not `reward.beta`" in config.notes[0]
    for run in config.runs:
        write_run(run.directory, run.seed, problems=8, skill=run.values["beta"])
        write_run(run.directory / "sets/ood", run.seed, problems=4, first=100)
    write_plan(config.output_dir, config.plan)
    assert main(["ab", str(config.output_dir), "--control", "beta=0"]) == 0
    printed = capsys.readouterr().out
    assert "TRL's KL coefficient" in printed and "on the set ood" in printed
    result = json.loads((config.output_dir / "ab.json").read_text())
    assert result["sweep"]["beta=0.1"] == {"arm": None, "settings": {"beta": 0.1}}
    page = (config.output_dir / "report.html").read_text()
    assert page.count("the gap at each value of beta") >= 2 and "On the set ood: beta=0.1" in page


@pytest.mark.slow
def test_each_set_has_a_verdict_of_its_own(tmp_path):
    runs = {"a": [], "b": []}
    for noise, arm in enumerate(runs):
        for seed in range(4):
            runs[arm].append(write_run(tmp_path / arm / str(seed), seed, noise=noise, honest=arm == "b"))
            write_run(runs[arm][-1] / "sets/ood", seed, noise=noise, honest=arm == "a", first=100, problems=32)
    result = compare_runs(runs)
    ood = result["sets"]["ood"]
    skill = [row for one in (result, ood) for row in one["comparisons"] if row["metric"] == "brier_skill"]
    assert ([row["verdict"] for row in skill], result["prompts"], ood["prompts"]) == (["better", "worse"], 40, 32)

    shutil.rmtree(runs["b"][0] / "sets")
    result = compare_runs(runs)
    assert not result["warnings"] and "has no evaluations of the set ood" in result["sets"]["ood"]["warnings"][0]
