import pytest
from templates import QUESTION, TEMPLATES
from tokenizers import processors

from liftrl.train.lab.model import lab_tokenizer
from liftrl.train.sampling.codec import Codec

ASKED = {"role": "user", "content": QUESTION}


def begun(text):
    return [ASKED, {"role": "assistant", "content": text}]


@pytest.mark.parametrize("prompt", ["[INST] 1+1", "<s>[INST] 1+1", "\n<s>[INST] 1+1"])
def test_a_prompt_has_one_start_token_whether_or_not_it_spells_it(prompt):
    tokenizer = lab_tokenizer()
    tokenizer.add_special_tokens({"bos_token": "<s>"})
    start = [("<s>", tokenizer.bos_token_id)]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=start)
    codec = Codec(tokenizer)
    assert codec.encode(prompt).ids == codec.prompt_tokens(prompt) == codec.tokens("<s>[INST] 1+1")


@pytest.mark.parametrize("text", ["<think>First,", "The answer is", ""])
def test_a_begun_reply_is_continued(text):
    codec = Codec(lab_tokenizer())
    assert codec.encode(begun(text)).ids == codec.tokens(f"<|user|>{QUESTION}<|assistant|>{text}")


def test_what_follows_begun_thinking_is_read_as_thinking():
    codec, prompt = Codec(lab_tokenizer()), begun("<think>First,")
    trace = codec.read(codec.encode(prompt), codec.tokens(" maybe <answer>41</answer>"), prompt).trace
    assert (trace.unfinished, trace.answer) == (True, None)


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_thinking_template_continues_a_begun_reply(name):
    tokenizer = lab_tokenizer()
    tokenizer.chat_template = TEMPLATES[name]
    codec = Codec(tokenizer, {"enable_thinking": True, "bos_token": "<s>", "eos_token": "</s>"})
    head = codec.render([ASKED])
    plain, thinking = (codec.render(begun(text)) for text in ("It is", "<think>First,"))
    assert plain.startswith(head) and plain.endswith("It is")
    assert thinking.startswith(head) and thinking.endswith("First,") and "</think>" not in thinking[len(head) :]
    assert thinking[thinking.index(QUESTION) :].count("<think>") == 1


@pytest.mark.parametrize(("begun", "written"), [("The answer is \\boxed{", "4}, not 5."), ("<answer>", "4</answer>")])
def test_an_answer_that_the_prompt_begins_is_read_with_its_mark(begun, written):
    codec = Codec(lab_tokenizer())
    prompt = [{"role": "user", "content": "2+2?"}, {"role": "assistant", "content": begun}]
    assert codec.read(codec.encode(prompt), codec.tokens(written), prompt).trace.answer == "4"
