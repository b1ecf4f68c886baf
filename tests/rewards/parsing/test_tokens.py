import pytest
from bpe import SMOLLM2, codec
from hypothesis import given
from hypothesis import strategies as st

from liftrl.rewards.scoring.rollout import read_pass

WORDS = st.lists(st.sampled_from(["so", " 数学", " 🙂", "é", "\n\n", " 12.5", "≠", "<|im_start|>", " x"]), max_size=8)


@pytest.mark.slow
@pytest.mark.parametrize("name", [SMOLLM2, "openai-community/gpt2", "FacebookAI/xlm-roberta-base"])
@given(WORDS, WORDS, st.sampled_from(["", "<think>"]), st.integers(0, 3))
def test_characters_map_to_the_tokens_that_spell_them(name, before, after, opening, dropped):
    """Also where a character spans tokens, and where a sample begins in the middle of one."""
    tokens = codec(name)
    head, word, tail = (tokens.continuation_tokens(text) for text in ("".join(before), " zebra", " " + "".join(after)))
    head = head[dropped:]
    read = read_pass(tokens, "", opening, head + word + tail + tokens.eos_ids)
    start = read.trace.text.index("zebra")
    assert read.tokens_of((start, start + 5)) == (len(head), len(head + word))
    assert read.ended
