"""The confidence loss: what it aims at, with tokenizers that spell numbers differently."""

from itertools import product

import numpy as np
import pytest
import torch
from bpe import SMOLLM2, codec, scored_group
from hypothesis import given
from hypothesis import strategies as st

from liftrl.rewards import LiftReward, parse_trace
from liftrl.train.calibration import ConfidenceTarget, bell, candidate_tokens, confidence_loss, targets
from liftrl.train.spelling import Choice, Speller, Spelling

# A token a digit; one token for 85; and SentencePiece, with one token for "▁0.8" and for "▁85%".
TOKENIZERS = [SMOLLM2, "openai-community/gpt2", "FacebookAI/xlm-roberta-base"]
FORMS = {
    "<confidence>0.8</confidence>": 11,
    "<confidence>0.85</confidence>": 21,
    "<confidence>0,8</confidence>": 11,
    "<confidence>1</confidence>": 11,
    " Confidence: 0.837": 21,
    " Confidence: 85%": 21,
    " Confidence: 85": 20,  # A bare 5 is not 5%.
    " Confidence: 4/5": 6,
    " I am 100% sure.": 21,
}


def taught(name, endings, answers=None):
    tokens = codec(name)
    texts = [
        f"<answer>{answer}</answer>{ending}" for ending, answer in zip(endings, answers or [89] * 99, strict=False)
    ]
    batch, ids = scored_group(LiftReward(), texts, tokens)
    speller = Speller(tokens)
    return [targets(scored, row, speller) for scored, row in zip(batch.rollouts, ids, strict=True)], ids


@pytest.mark.parametrize("name", TOKENIZERS)
@pytest.mark.parametrize("ending", FORMS)
def test_the_choices_lie_on_the_number_and_lead_to_its_value(name, ending):
    ((target,),), (ids,) = taught(name, [ending])
    spelling, stated = target.spelling, parse_trace(ending).confidence
    assert len(spelling.values_G) == FORMS[ending]
    assert (spelling.values_G[0], spelling.values_G[-1]) == (0, 1)
    assert "answer>" in codec(name).decode(ids[: spelling.choices[0].position])
    following = np.ones(len(spelling.values_G), dtype=bool)
    for choice in spelling.choices:
        sampled = ids[choice.position]
        following &= choice.leads_G == (choice.tokens.index(sampled) if sampled in choice.tokens else -2)
    # Neither 0.837 nor a bare 1 is spelled as the grid spells its values.
    assert spelling.values_G[following].tolist() == ([] if "837" in ending or ">1<" in ending else [stated])


@pytest.mark.parametrize("name", TOKENIZERS)
@pytest.mark.parametrize("number", ["0.8", "0.85"])
def test_the_token_that_ends_a_number_is_taught_and_does_not_move_the_mean(name, number):
    """Otherwise only further digits would ever be made more likely, and the numbers would grow without end."""
    rows, (ids,) = taught(name, [f"<confidence>{number}</confidence>"])
    end = rows[0][0].spelling.choices[-1].position
    assert codec(name).decode(ids[:end]).endswith(number)
    tokens_BTK = candidate_tokens(rows, len(ids))
    assert tokens_BTK[0, end, 0] == ids[end]

    def gradient(ending_logprob):
        logprobs_BTK = torch.where(tokens_BTK == torch.tensor(ids)[:, None], -0.1, -5.0)
        logprobs_BTK[0, end, 0] = ending_logprob
        confidence_loss(rows, logprobs_BTK.requires_grad_()).backward()
        return logprobs_BTK.grad

    assert gradient(-0.1)[0, end, 0] < -0.1
    torch.testing.assert_close(gradient(-3.0), gradient(-0.1))


def test_a_third_decimal_is_taught_to_give_way_to_the_end_of_the_number():
    ((target,),), (ids,) = taught(SMOLLM2, ["<confidence>0.5555</confidence>"])
    last = target.spelling.choices[-1]
    assert codec(SMOLLM2).decode(ids[: last.position]).endswith(">0.55")
    assert codec(SMOLLM2).decode(last.tokens) == "</"


@given(st.floats(0, 1), st.sampled_from([6, 11, 21]))
def test_the_bell_keeps_the_mean_and_never_narrows_to_one_value(mean, count):
    values = torch.linspace(0, 1, count)
    shares = bell(torch.cat([values, torch.tensor([torch.nan])])[None], torch.tensor([mean]))[0]
    assert shares[-1] == 0
    assert float(shares[:-1] @ values) == pytest.approx(np.clip(mean, 0.02, 0.98), abs=1e-3)
    assert shares.max() < 0.91


@pytest.mark.slow
@pytest.mark.parametrize("name", TOKENIZERS)
@pytest.mark.parametrize(("form", "steps"), [("{:.1f}", 10), ("{:.2f}", 20), ("{:.0%}", 20)])
@pytest.mark.parametrize("chance", [0.25, 0.875])
def test_from_near_certainty_a_policy_learns_to_state_the_chance_of_being_right(name, form, steps, chance):
    """The policy is a table of logits for each beginning of a number."""
    values = torch.arange(steps + 1) / steps
    endings = [f" Confidence: {form.format(value)}" for value in values.tolist()]
    (right, ids), (wrong, _) = taught(name, endings), taught(name, endings, [90] * len(endings))
    tokens_BTK = candidate_tokens(right, max(map(len, ids)))
    nodes, places = {}, []
    for b, ((target,), row) in enumerate(zip(right, ids, strict=True)):
        for choice in target.spelling.choices:
            node = nodes.setdefault(tuple(row[: choice.position]), len(nodes))
            places.append((b, choice.position, node, choice.tokens.index(row[choice.position]), len(choice.tokens)))
    rows, positions, at, sampled, counts = map(torch.tensor, zip(*places, strict=True))
    logits = torch.zeros(len(nodes), tokens_BTK.size(2))
    start = rows == round(0.9 * steps)
    logits[at[start], sampled[start]] = 8.0
    optimizer = torch.optim.Adam([logits.requires_grad_()], 0.15, betas=(0.8, 0.95))
    for step in range(300):
        optimizer.param_groups[0]["lr"] = 0.3 * (1 - step / 300)
        logprobs = logits[at].masked_fill(torch.arange(logits.size(1)) >= counts[:, None], -1e4).log_softmax(1)
        shares = torch.zeros(len(values)).index_add(0, rows, logprobs[range(len(at)), sampled].detach()).exp()
        logprobs_BTK = torch.zeros(tokens_BTK.shape).index_put((rows, positions), logprobs)
        # Eight completions at evenly spaced quantiles of the policy, each with eight verdicts.
        drawn = torch.searchsorted(shares.cumsum(0), (torch.arange(8) + step * 0.618 % 1) / 8).clamp(max=steps)
        verdicts = [right[b] * round(8 * chance) + wrong[b] * round(8 * (1 - chance)) for b in drawn]
        optimizer.zero_grad()
        confidence_loss(verdicts, logprobs_BTK[drawn]).backward()
        optimizer.step()
    # XLM-R splits hundredths unevenly, so more of each value's probability has to be estimated.
    tolerance = 0.05 if "xlm" in name and form == "{:.2f}" else 0.025
    assert float(shares @ values) == pytest.approx(chance, abs=tolerance)
    assert float(shares @ (values - chance) ** 2) < 0.12**2


@pytest.mark.parametrize("offsets", [(0, 0), (0.1, 0.1), (-0.1, -0.1), (0.1, -0.1), (-0.1, 0.1)])
def test_in_expectation_a_batch_pulls_each_trace_to_its_own_chance_and_rests_there(offsets):
    values, chances = np.arange(11) / 10, np.array([0.3, 0.6])
    spelling = Spelling(values, [Choice(0, list(range(11)), np.arange(11))], (0, 1))
    means = torch.tensor(chances + offsets, dtype=torch.float32)
    logits = bell(torch.tensor(values, dtype=torch.float32).expand(2, 11), means).log().requires_grad_()
    for verdicts in product([False, True], repeat=2):
        rows = [[ConfidenceTarget(spelling, right)] for right in verdicts]
        likelihood = np.where(verdicts, chances, 1 - chances).prod()
        (likelihood * confidence_loss(rows, logits.log_softmax(1)[:, None])).backward()
    pulls = -(logits.grad.numpy() @ values)
    assert np.sign(pulls.round(4)).tolist() == (-np.sign(offsets)).tolist()


def test_the_loss_rises_with_an_error_that_all_traces_share():
    values = np.arange(11) / 10
    spelling = Spelling(values, [Choice(0, list(range(11)), np.arange(11))], (0, 1))
    logprobs = bell(torch.tensor(values, dtype=torch.float32)[None], torch.tensor([0.7])).log()[:, None]
    wrong, right = (float(confidence_loss([[ConfidenceTarget(spelling, y)]], logprobs)) for y in (False, True))
    assert wrong - right == pytest.approx(10 * 0.3 * (0.7**2 - 0.3**2), abs=1e-3)
