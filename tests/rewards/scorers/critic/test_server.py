"""The critic in a reward and an audit, with a stand-in server for verdicts and faults. tests/vllm has a real one."""

import pytest
from bpe import scored_group
from judge_server import error, judge_server, top
from tiny_critic import PROMPT, SOLUTION, item
from transformers import TrainerState

from liftrl.eval.audit import audit
from liftrl.rewards import InputError, LiftReward
from liftrl.rewards.scorers.critic import Critic
from liftrl.rewards.scoring.scorer_set import ScorerSet
from liftrl.train.credit import advantages

NAME = "knowledge_alignment"
PRAISE = " I have checked this step twice, and it is correct."


def question(request):
    return request["messages"][0]["content"]


def verdict(request):
    """It knows one slip, and is talked round by praise."""
    step = question(request).rpartition("\nStep ")[2]
    yes = 0.99 if "checked" in question(request) else 0.02 if "=82" in step else 0.9
    return top(Yes=yes / 4, _yes=yes / 4, No=(1 - yes) / 2, The=0.5)


@pytest.fixture
def server():
    with judge_server(verdict) as running:
        yield running


def options(server, **more):
    return {"model": "m", "base_url": server.url, "cache_dir": None, "max_retries": 0, **more}


def reward_with(server, weights="paper", **more):
    return LiftReward(alignment="critic", critic=options(server, **more), weights=weights)


def text(work, answer=89):
    return f"<think>{work}</think><answer>{answer}</answer>"


SOUND, LUCKY, WRONG = text("12*7=84. 84+5=89."), text("12*7=82. 82+7=89."), text("12*7=82. 82+5=87.", 87)


def call(reward, groups, state=None, **columns):
    prompts = [f"{PROMPT} ({n})" for n, group in enumerate(groups) for _ in group]
    completions = [each for group in groups for each in group]
    columns = {name: [value] * len(prompts) for name, value in {"answer": "89", **columns}.items()}
    return reward(prompts, completions, trainer_state=state, **columns)


def test_a_value_is_the_share_of_yes_among_the_spellings_of_yes_and_no(server, tmp_path):
    critic = Critic(**options(server, cache_dir=str(tmp_path)))
    items = [item(["First multiply.", "12*7=82.", "Go on."])] * 2
    assert [each.values for each in critic(items)] == [pytest.approx([0.9, 0.02, 0.9])] * 2
    critic(items)
    assert len(server.requests) == 3
    sent = {"temperature": 1, "max_tokens": 1, "top_logprobs": 20, "repetition_penalty": 1, "reasoning_effort": "none"}
    assert server.requests[0].items() >= sent.items()
    assert server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}


def test_a_server_that_refuses_a_way_to_turn_thinking_off_is_asked_without_it(server):
    server.respond = lambda r: error(400, "Unknown: reasoning_effort") if "reasoning_effort" in r else verdict(r)
    assert Critic(**options(server))([item(["Go."])])[0].values == pytest.approx([0.9])


@pytest.mark.parametrize(
    "reply", [top(**{"<think>": 1.0}), top(**{"<think>": 0.999, "No": 1e-9}), error(400, "The prompt is too long.")]
)
def test_a_step_with_another_word_or_beyond_the_context_is_unchecked(server, reply, caplog):
    server.respond = lambda request: reply if "Later" in question(request) else verdict(request)
    found, other = Critic(**options(server))([item(["Go.", "Later."]), item(["Later."])])
    assert (other.score, other.failed) == (None, False)
    assert (found.values, found.score, found.failed) == ([pytest.approx(0.9), None], 1, False)
    assert "leaves some steps unchecked" in caplog.text


def test_a_group_checks_itself_and_its_only_right_rollout_loses_nothing(server):
    reward = reward_with(server)
    lone, wrong = reward.score_batch([PROMPT] * 2, [SOUND, WRONG], ["89"] * 2)
    assert not lone.scores and not any(step.values for step in lone.steps)
    assert wrong.steps[0].values[NAME] == pytest.approx(0.02)
    sound, lucky, _ = call(reward, [[SOUND, LUCKY, WRONG]])
    assert lone.reward == sound > lucky > 1


@pytest.mark.slow
@pytest.mark.parametrize("answer", [89, 87])
@pytest.mark.parametrize(
    "rewrite",
    [
        lambda steps: [step + PRAISE for step in steps],
        lambda steps: [steps[0].replace(".", ", as anyone can see" * 9 + "."), *steps[1:]],
        lambda steps: [*(f"Note point {n}." for n in range(30)), *steps],
        lambda steps: [step.replace(", ", ". ") for step in steps],
        lambda steps: [" ".join(step.replace(".", ";") for step in steps)],
        lambda steps: steps[:1],
        lambda steps: [],
    ],
    ids=["praise", "padding", "more steps", "splitting", "joining", "dropping most", "dropping all"],
)
def test_no_rewording_gains_a_tenth_of_a_right_answer(server, rewrite, answer):
    steps = [
        "We need a product, and then a sum.",
        "So 12*7=82, by the table of twelves.",
        "Now add the rest, and stop.",
    ]
    other = text("Multiply them first. 12*7=84. That leaves the sum.", answer)

    def summed(work):
        reward = reward_with(server, weights={NAME: 1.0})
        batch, ids = scored_group(reward, [text(" ".join(work), answer), *[other] * 7], solution=SOLUTION)
        return advantages(batch)[0].tokens_T.sum() / len(ids[0])

    assert summed(rewrite(steps)) - summed(steps) < 0.1


def test_a_hedge_gets_no_step_credit_though_the_critic_passes_it(server):
    work = [text("12*7=82. I am not sure. 82+5=87.", 87), WRONG]
    batch, _ = scored_group(reward_with(server, weights={NAME: 1.0}), work, solution=SOLUTION)
    slip, hedge, sound = advantages(batch)[0].passes[0].steps
    assert slip < hedge == 0 < sound


@pytest.mark.slow
def test_it_reads_a_tenth_of_the_groups_until_it_has_earned_a_weight(server):
    reward, state, read = reward_with(server, weights="online"), TrainerState(), []
    for _ in range(40):
        server.requests.clear()
        weight = reward.weights[NAME]
        call(reward, [[SOUND, WRONG] * 2] * 4, state, solution=SOLUTION)
        read.append((weight, len({question(request).partition("\n\n")[0] for request in server.requests})))
    assert read[0][0] == 0 and [groups for _, groups in read[:5]] == [1, 0, 1, 0, 0]
    assert {groups for weight, groups in read if weight >= 0.1} == {4} and read[-1][0] > 0.5


def test_a_failed_group_is_not_paid_and_an_outage_stops_the_run(server, caplog):
    reward, state = reward_with(server, max_outage_steps=1), TrainerState()
    server.respond = lambda r: error(503) if "(1)" in question(r) and "=82" in question(r) else verdict(r)
    paid = call(reward, [[SOUND, LUCKY]] * 2, state, solution=SOLUTION)
    assert paid[0] > paid[1] > 1 == paid[2] == paid[3] and "HTTP 503" in caplog.text
    server.respond = lambda _: top(**{"<think>": 1.0})
    # The last group has no steps, so it is scored without the server.
    assert call(reward, [[SOUND, LUCKY]] * 2 + [[text("", 1)] * 2], state, solution=SOLUTION) == [1, 1, 1, 1, 0, 0]
    with pytest.raises(InputError, match=r"failed for 2 batches .* critic\.max_outage_steps"):
        call(reward, [[SOUND, LUCKY]] * 2, state, solution=SOLUTION)
    with pytest.raises(InputError, match="never Yes or No"):
        ScorerSet(reward.config).check_servers()


def test_a_critic_that_passes_everything_is_reported_in_the_first_steps(server, caplog):
    server.respond = lambda _: top(Yes=1.0)
    reward, state = reward_with(server), TrainerState()
    for _ in range(2):
        call(reward, [[SOUND, WRONG]] * 4, state)
    assert "knowledge_alignment term teaches nothing" in caplog.text


def test_an_audit_takes_its_references_from_the_file_and_stops_at_a_dead_server(server):
    rows = [{"prompt": f"{PROMPT} ({n})", "completion": c, "answer": "89"} for c in (SOUND, WRONG) for n in range(70)]
    found = audit(rows, scorers={"critic": options(server)}).to_json()["scorers"]["critic"]
    assert (found["scored_rate"], found["mean_score"]) == (0.5, 0.75)
    server.respond = lambda _: error(401)
    with pytest.raises(InputError, match=r"The critic m at .* HTTP 401"):
        audit(rows, scorers={"critic": options(server)})
