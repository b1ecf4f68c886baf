"""Every style on every thinking template that TRL ships, and a rewind's credit on a real tokenizer."""

from dataclasses import replace

import pytest
from bpe import codec as smollm2
from templates import QUESTION, REPLY, SPECIAL, TEMPLATES, WORK, prompt_and_completion, render

from liftrl.rewards import LiftReward
from liftrl.rewards.records import Tags
from liftrl.rewards.scoring.rollout import ROLLOUT_COLUMN, Rollout
from liftrl.train.credit import advantages
from liftrl.train.lab.model import lab_tokenizer
from liftrl.train.reconsider.styles import SecondPass, build_bridge, rewind_bridge
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Request, Sample

CUE = "Look again."
# Where thinking and reply are two messages, what must stand between the reply and the cue.
NEW_MESSAGE = {
    "gptoss": "<|end|><|start|>assistant<|channel|>analysis<|message|>",
    "inkling": "<|end_message|><|message_model|><|content_thinking|>",
    "muse": "<|eom|><|start|>assistant to=self<|message|>",
}


def first_pass(name, change=lambda written: written):
    """A codec for the template, a prompt, and a finished pass at it."""
    prompt, written = prompt_and_completion(name)
    written = change(written).rstrip() + "<|user|>" * name.startswith("glm")  # GLM ends a reply with the next header.
    later = render(name, {"role": "assistant", "content": REPLY}, {"role": "user", "content": CUE})
    tokenizer = lab_tokenizer(())
    tokenizer.add_tokens(sorted(set(SPECIAL.findall(prompt + written + later))), special_tokens=True)
    tokenizer.chat_template, tokenizer.eos_token = TEMPLATES[name], SPECIAL.findall(written)[-1]
    codec = Codec(tokenizer, {"enable_thinking": True, "bos_token": "<s>", "eos_token": "</s>"})
    return codec, Request(codec.tokens(prompt)), codec.tokens(written)


def bridged(codec, request, ids, style):
    """The bridge, and the text from the first pass's start to the cue's end."""
    if style == "rewind":
        read = codec.read(request, ids, "")
        at = read.trace.text.index("Maybe")
        entropies = [float(token == read.tokens_of((at, at + 1))[0]) for token in range(len(ids))]
        bridge = rewind_bridge(codec, read, Sample(ids, [], entropies), CUE)
    else:
        bridge = build_bridge(codec, request, ids, CUE, style)
    return bridge, codec.tokenizer.decode(ids[: bridge.kept] + bridge.cue_ids)


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_style_is_well_formed_and_its_second_pass_is_read(name):
    codec, request, ids = first_pass(name)
    written = codec.tokenizer.decode(ids)
    again = codec.tokens(" So 40." + written[written.index(WORK) + len(WORK) :].replace("42", "40"))
    texts = {}
    for style in ("continue", "turn", "rewind"):
        bridge, texts[style] = bridged(codec, request, ids, style)
        trace = SecondPass(bridge, Sample(again, [], [])).read(codec, QUESTION).trace
        assert (trace.thinking, trace.answer, trace.confidence) == ("So 40.", "40", 0.9), style

    between = texts["continue"].split(REPLY)[1].removesuffix(CUE)
    expected = next((text for family, text in NEW_MESSAGE.items() if name.startswith(family)), None)
    assert between == expected if expected else len(SPECIAL.findall(between)) == 1
    turns = {"role": "assistant", "content": REPLY}, {"role": "user", "content": CUE}
    as_templated = render(name, *turns, add_generation_prompt=True).split(REPLY)[1]
    assert texts["turn"].split(REPLY)[1].startswith(codec.tokenizer.decode(codec.tokens(as_templated)))
    assert texts["rewind"].removesuffix(CUE).rstrip() == written[: written.index(WORK)].rstrip()


def test_gpt_oss_that_went_straight_to_its_reply_gets_no_cue_outside_a_channel():
    codec, request, ids = first_pass("gptoss", lambda written: written[written.index("<|channel|>final") :])
    assert bridged(codec, request, ids, "continue")[1].endswith(f"{REPLY}\n{CUE}")
    assert "<|channel|>final<|message|>" in codec.decode(
        ids[: rewind_bridge(codec, codec.read(request, ids, ""), Sample(ids, [], [1.0] * len(ids)), CUE).kept]
    )
    assert bridged(codec, request, ids, "turn")[1].endswith(f"<|start|>assistant<|channel|>final<|message|>{CUE}")


@pytest.mark.parametrize(("text", "kept"), [("<think></think>7", "<think>"), ("7", "")])
def test_a_pass_with_no_steps_is_rewound_to_its_start(text, kept):
    codec = Codec(lab_tokenizer())
    ids = [*codec.tokens(text), codec.eos_ids[0]]
    bridge = rewind_bridge(codec, codec.read(Request([5]), ids, ""), Sample(ids, [], [1.0] * len(ids)), CUE)
    assert codec.decode(ids[: bridge.kept]) == bridge.opening == kept


def test_a_pass_with_no_steps_is_rewound_to_inside_its_own_thinking_mark():
    codec = Codec(lab_tokenizer(), tags=Tags(thinking=("<work>", "</work>")))
    ids = [*codec.tokens("<work></work>7"), codec.eos_ids[0]]
    bridge = rewind_bridge(codec, codec.read(Request([5]), ids, ""), Sample(ids, [], [1.0] * len(ids)), CUE)
    assert codec.decode(ids[: bridge.kept]) == bridge.opening == "<work>"


@pytest.mark.parametrize(
    ("before", "step"),
    [
        ("<think>", '"x" is 4.'),
        ("<think>", r"\(x\) is 4."),
        ("<think>So x=4.", " ∴ x>3."),
        ("<think>四。\n", "鑫是九。"),
    ],
)
def test_a_rewind_cuts_neither_a_mark_nor_a_character_in_two(before, step):
    codec = smollm2()
    ids = codec.tokens(f"{before}{step}</think><answer>4</answer>") + codec.eos_ids[:1]
    read = codec.read(Request([5]), ids, "")
    doubtful = range(*read.tokens_of((len(before), len(before + step))))
    bridge = rewind_bridge(codec, read, Sample(ids, [], [float(at in doubtful) for at in range(len(ids))]), CUE)
    assert codec.decode(ids[: bridge.kept] + bridge.cue_ids) == bridge.opening + CUE
    assert bridge.opening.rstrip() == before.rstrip()


def test_a_rewinds_prefix_is_scored_with_the_second_pass_and_credited_once():
    codec, prompt = smollm2(), "What is 12*7+5?"
    request, end = codec.encode(prompt), codec.eos_ids[:1]
    first = codec.tokens("<think>12*7=84. 84+5=90.</think><answer>90</answer>") + end
    second = codec.tokens(" 84+5=89.</think><answer>89</answer>") + end
    read = codec.read(request, first, prompt)
    slip = read.tokens_of((read.trace.text.index("84+5"), read.trace.text.index("</think>")))
    entropies = [float(token in range(*slip)) for token in range(len(first))]
    bridge = rewind_bridge(codec, read, Sample(first, [], entropies), CUE)
    start = bridge.kept + len(bridge.cue_ids)
    rewound = Rollout(
        replace(read, tokens=(0, bridge.kept), ended=False),
        replace(SecondPass(bridge, Sample(second, [], [])).read(codec, prompt), tokens=(start, start + len(second))),
    )
    reward = LiftReward(calibration_weight=0)
    columns = {"answer": ["89"] * 2, ROLLOUT_COLUMN: [rewound, Rollout(read)]}
    batch = reward.scored({"prompts": [prompt] * 2, "completions": ["", ""], **columns}, None)
    scored = batch.rollouts
    assert [step.text for step in scored[0].second.steps] == ["12*7=84.", "84+5=89."]

    credit_T, other_T = (each.tokens_T for each in advantages(batch))
    # Four steps have tokens: the kept one, its sequel, and the other rollout's two, of which one is false.
    unit = reward.config.beta * reward.weights["knowledge_alignment"]
    assert credit_T[bridge.kept - 2] == other_T[bridge.kept - 2] == pytest.approx(unit / 4)
    assert not credit_T[bridge.kept : start].any()
    assert credit_T[start + 1] == pytest.approx(scored[0].second.total + unit / 4)
