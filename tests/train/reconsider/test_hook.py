import json
from dataclasses import replace
from itertools import product

import pytest
import torch
from scripted import END, PROBLEM, attempt, scripted
from tiny import tiny_problems, tiny_trainer

from liftrl.rewards import InputError, LiftReward, correctness_reward
from liftrl.rewards.records import Verdict
from liftrl.rewards.scorers.steps import step_ranges
from liftrl.rewards.scoring.rollout import ROLLOUT_COLUMN
from liftrl.train import LiftGRPOTrainer, Reconsider
from liftrl.train.reconsider.styles import CUES
from liftrl.train.sampling.transformers_sampler import TransformersSampler
from liftrl.train.trl_adapter import version

PROMPTS = [row["prompt"] for row in tiny_problems(10) for _ in range(4)]


def roll_out(folder, args=None, **options):
    trainer = tiny_trainer(
        folder, args={"per_device_train_batch_size": 40, "max_completion_length": 200, **(args or {})}
    )
    trainer.model.train()
    torch.manual_seed(0)
    return trainer, Reconsider(**options)(PROMPTS, trainer)


def gated(rollouts):
    return [index for index, passes in enumerate(rollouts[ROLLOUT_COLUMN]) if passes.second]


def scored_by_the_model(trainer, prompt_ids, ids, temperature=1.0):
    with torch.no_grad():
        logits = trainer.model(torch.tensor([prompt_ids + ids])).logits[0, len(prompt_ids) - 1 : -1]
    distribution = torch.distributions.Categorical(logits=logits / temperature)
    return distribution.log_prob(torch.tensor(ids)), distribution.entropy()


@pytest.mark.parametrize(
    ("style", "cue_text"),
    [("continue", "\n<think>{cue}"), ("turn", "<|user|>{cue}<|assistant|><think>{cue}")],
)
def test_exactly_the_cue_is_masked_and_logprobs_are_the_models(tmp_path, style, cue_text):
    trainer, rollouts = roll_out(tmp_path, {"temperature": 0.7}, mode="always", style=style, cue="verify")
    assert len(rollouts["completion_ids"]) == len(gated(rollouts)) == len(PROMPTS)
    for prompt, ids, logprobs, mask, passes in zip(*rollouts.values(), strict=True):
        cue = [token for token, own in zip(ids, mask, strict=True) if not own]
        expected = cue_text.format(cue=CUES["verify"])
        if style == "continue" and passes.first.trace.text.rfind("<think>") > passes.first.trace.text.rfind("</think>"):
            expected = expected.replace("<think>", "")  # The first pass left its thinking open.
        assert trainer.processing_class.decode(cue) == expected
        assert CUES["verify"] not in passes.first.trace.text + passes.second.trace.text
        exact, _ = scored_by_the_model(trainer, prompt, ids, 0.7)
        assert logprobs == pytest.approx((exact * torch.tensor(mask)).tolist(), abs=1e-3)


def test_the_gate_takes_the_fifth_with_the_highest_exact_entropy(tmp_path):
    trainer, firsts = roll_out(tmp_path, mode="off")
    assert not gated(firsts)
    pairs = zip(firsts["prompt_ids"], firsts["completion_ids"], strict=True)
    entropies = torch.stack([scored_by_the_model(trainer, prompt, ids)[1].mean() for prompt, ids in pairs])
    order = entropies.argsort().tolist()
    assert gated(roll_out(tmp_path, mode="entropy")[1]) == sorted(order[-8:])
    assert gated(roll_out(tmp_path, quantile=0.5, upper_quantile=0.8)[1]) == sorted(order[20:-8])
    assert gated(roll_out(tmp_path, threshold=float(entropies[order[-4:-2]].mean()))[1]) == sorted(order[-3:])
    at_random = gated(roll_out(tmp_path, mode="random")[1])
    assert len(at_random) == 8
    assert at_random != sorted(order[-8:])
    _, resampled = roll_out(tmp_path, mode="resample")
    assert [i for i, passes in enumerate(resampled[ROLLOUT_COLUMN]) if passes.discarded] == sorted(order[-8:])
    assert all(map(all, resampled["env_mask"]))


def test_entropy_over_the_answer_gates_other_rollouts_than_over_the_thinking(tmp_path):
    thinking, answer = (
        gated(roll_out(tmp_path, mode="entropy", entropy_over=over)[1]) for over in ("thinking", "answer")
    )
    assert len(thinking) == len(answer) == 8
    assert thinking != answer


@pytest.mark.parametrize(("style", "limit"), [*product(["continue", "turn"], [16, 48]), ("rewind", 16)])
def test_both_passes_share_the_completion_limit(tmp_path, style, limit):
    _, rollouts = roll_out(tmp_path, {"max_completion_length": limit}, mode="always", style=style)
    assert gated(rollouts)
    assert max(map(len, rollouts["completion_ids"])) == limit


def test_a_rewind_keeps_what_came_before_the_step_with_the_highest_exact_entropy(tmp_path):
    trainer, firsts = roll_out(tmp_path, mode="off")
    _, rollouts = roll_out(tmp_path, mode="always", style="rewind", cue="verify")
    decode, cut_inside = trainer.processing_class.decode, 0
    for whole, prompt, ids, logprobs, mask, passes in zip(firsts["completion_ids"], *rollouts.values(), strict=True):
        entropies = scored_by_the_model(trainer, prompt, whole)[1]
        uncut = replace(passes.first, tokens=(0, len(whole)))
        steps = [uncut.tokens_of(step) for step in step_ranges(uncut.trace)]
        kept = mask.index(0)
        if steps:
            assert kept == max(steps, key=lambda step: entropies[slice(*step)].mean())[0]
            cut_inside += kept > steps[0][0]
        assert ids[:kept] == whole[:kept]
        assert decode(ids[kept : passes.second.tokens[0]]).strip() == CUES["verify"]
        assert passes.second.trace.text.startswith(decode(whole[:kept]))
        exact, _ = scored_by_the_model(trainer, prompt, ids)
        assert logprobs == pytest.approx((exact * torch.tensor(mask)).tolist(), abs=1e-3)
    assert cut_inside


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "args"),
    [
        ({"mode": "resample"}, {}),
        ({"mode": "always", "style": "rewind"}, {}),
        ({"mode": "always", "max_tokens": 3}, {"mask_truncated_completions": True}),
    ],
)
def test_num_tokens_counts_what_was_sampled_and_then_dropped(tmp_path, monkeypatch, options, args):
    sampled, prompted, sample = [], [], TransformersSampler.sample

    def recorded(*arguments, **keywords):
        samples = sample(*arguments, **keywords)
        sampled.extend(len(each.ids) for each in samples)
        return samples

    def hook(prompts, trainer):
        rollouts = Reconsider(**options)(prompts, trainer)
        prompted.extend(map(len, rollouts["prompt_ids"]))
        return rollouts

    monkeypatch.setattr(TransformersSampler, "sample", recorded)
    args = {"max_steps": 2, "per_device_train_batch_size": 16, "max_completion_length": 200, **args}
    trainer = tiny_trainer(tmp_path, None, args, tiny_problems(16), rollout_func=hook)
    trainer.train()
    assert len(sampled) > 2 * 16
    assert trainer.state.log_history[1]["num_tokens"] == sum(sampled) + sum(prompted)


def test_the_auto_gate_says_which_settings_it_does_not_use(caplog):
    Reconsider(mode="auto"), Reconsider(quantile=0.5)
    assert not caplog.text
    Reconsider(mode="auto", quantile=0.5, upper_threshold=2.0)
    assert "does not use reconsider.quantile and upper_threshold" in caplog.text


def auto_run(folder, reward, trainer_class=None, checkpoint=None):
    hook = Reconsider(mode="auto", explore=0.5, style="rewind", max_tokens=40)
    args = {"max_steps": 4, "save_strategy": "steps", "save_steps": 2, "per_device_train_batch_size": 16}
    trainer = tiny_trainer(folder, trainer_class, args, tiny_problems(16), rollout_func=hook, reward_funcs=reward)
    trainer.train(checkpoint)
    return trainer.state


def by_parity(trace, gold):
    """A checker by which a tiny model is right half the time, so that second passes mend and break answers."""
    return Verdict(len(trace.text) % 2 == 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reward", "trainer_class"), [(LiftReward, LiftGRPOTrainer), (lambda: correctness_reward, None)]
)
def test_the_auto_gate_counts_what_the_reward_saw_and_resumes_with_it(tmp_path, monkeypatch, reward, trainer_class):
    monkeypatch.setattr("liftrl.rewards.grading.check", by_parity)
    whole = auto_run(tmp_path / "whole", reward(), trainer_class)
    ledger = whole.stateful_callbacks["liftrl.reconsider"]["ledger"]
    accounts, settled = ledger["cue"] + ledger["fresh"], whole.log_history[:3]
    looks = [16 * row["reconsider/gate_rate"] for row in settled]
    assert sum(account["ever"] for account in accounts) == sum(looks)
    for name, key in (("mended", "wrong_to_right"), ("broken", "right_to_wrong")):
        logged = sum(count * row[f"reconsider/{key}"] for count, row in zip(looks, settled, strict=True))
        assert 0 < sum(account[name] for account in accounts) == pytest.approx(logged, rel=0.01)
    assert {"bin_5/open", "gain_per_1000_tokens", "cue_over_fresh"} <= {
        key.removeprefix("reconsider/") for key in whole.log_history[3]
    }
    resumed = auto_run(tmp_path / "resumed", reward(), trainer_class, str(tmp_path / "whole/checkpoint-2"))
    assert resumed.stateful_callbacks["liftrl.reconsider"] == whole.stateful_callbacks["liftrl.reconsider"]


def test_the_auto_gate_stops_a_run_in_which_no_reward_tells_it_the_verdicts(tmp_path):
    with pytest.raises(InputError, match="no reward has said"):
        auto_run(tmp_path, lambda completions, **_: [0.0] * len(completions))


@pytest.mark.parametrize(
    ("options", "mode"),
    [({}, "auto"), ({"cue": "verify"}, "auto"), ({"quantile": 0.8}, "entropy"), ({"upper_threshold": 2}, "entropy")],
)
def test_the_default_gate_is_auto_unless_a_fixed_one_is_placed(options, mode):
    assert Reconsider(**options).config.mode == mode


def test_the_default_gate_closes_and_says_so_where_no_reward_tells_it_the_verdicts(tmp_path, caplog):
    trainer = tiny_trainer(
        tmp_path,
        args={"max_steps": 3},
        reward_funcs=lambda completions, **_: [0.0] * len(completions),
        rollout_func=Reconsider(explore=0.9, max_tokens=4),
    )
    trainer.train()
    first, *later = (row["reconsider/gate_rate"] for row in trainer.state.log_history[:3])
    assert first > 0 and later == [0, 0]
    assert sum("no reward has said" in message for message in caplog.messages) == 1


@pytest.mark.slow
def test_a_checkpoint_from_before_auto_was_the_default_keeps_its_fixed_gate(tmp_path):
    def train(folder, hook, checkpoint=None):
        args = {"max_steps": 3, "save_strategy": "steps", "save_steps": 1}
        trainer = tiny_trainer(tmp_path / folder, args=args, rollout_func=hook)
        trainer.train(resume_from_checkpoint=checkpoint)
        return trainer.state.stateful_callbacks["liftrl.reconsider"]

    whole = train("whole", Reconsider(mode="entropy", max_tokens=4))
    path = tmp_path / "whole/checkpoint-1/trainer_state.json"
    state = json.loads(path.read_text())
    del state["stateful_callbacks"]["liftrl.reconsider"]["mode"]
    path.write_text(json.dumps(state))
    assert train("resumed", Reconsider(max_tokens=4), str(path.parent)) == whole
    assert train("again", Reconsider(max_tokens=4), str(tmp_path / "resumed/checkpoint-2")) == whole


@pytest.mark.parametrize("reward", [correctness_reward, LiftReward(variant="outcome")])
def test_a_second_pass_that_gives_no_answer_leaves_the_first_standing(tmp_path, reward):
    script = [(attempt(89), END), (attempt(89), attempt(1)), (attempt(1), END), (attempt(1), attempt(89))]
    args = {"max_steps": 1, "per_device_train_batch_size": 4}
    trainer = tiny_trainer(tmp_path, None, args, [PROBLEM], reward_funcs=reward, rollout_func=scripted(script))
    trainer.train()
    log = trainer.state.log_history[0]
    assert (log["reconsider/right_to_wrong"], log["reconsider/wrong_to_right"]) == (0.25, 0.25)
    assert reward is not correctness_reward or list(trainer._logs["rewards"]["correctness_reward"]) == [1, 0, 0, 1]


def test_a_cut_off_second_pass_does_not_mask_a_finished_first(tmp_path):
    trainer, rollouts = roll_out(tmp_path, {"mask_truncated_completions": True}, mode="always", max_tokens=2)
    assert not gated(rollouts)
    assert all(ids[-1] == trainer.processing_class.eos_token_id for ids in rollouts["completion_ids"])


@pytest.mark.slow
def test_evaluation_batches_leave_the_gate_and_the_weights_alone(tmp_path):
    from datasets import Dataset

    trainer = tiny_trainer(tmp_path, rollout_func=Reconsider(), eval_dataset=Dataset.from_list(tiny_problems(4)))
    trainer.train()
    before = repr(trainer.state.stateful_callbacks)
    assert len(trainer.state.stateful_callbacks["liftrl.reconsider"]["buffer"]) == 16
    trainer.evaluate()
    assert "eval_reconsider/gate_rate" in trainer.state.log_history[-1]
    assert repr(trainer.state.stateful_callbacks) == before


def test_tools_are_refused_because_trl_would_train_on_the_cue(tmp_path):
    trainer = tiny_trainer(tmp_path)
    trainer.tools = [print]
    with pytest.raises(InputError, match="train on the cue"):
        Reconsider()(PROMPTS, trainer)


def test_an_untested_trl_is_refused(monkeypatch):
    monkeypatch.setattr(version.trl, "__version__", "1.200.0")
    with pytest.raises(InputError, match=r"trl==1\.20"):
        Reconsider()
