"""Makes TRL tokenize prompts the same way as the rollout hook and the evaluations."""

from collections.abc import Callable, Sequence
from typing import Any

from liftrl.rewards.records import Text
from liftrl.train.sampling.codec import Codec


def tokenize_prompts(tokenize: Callable[[list[Text]], Any], codec: Codec, prompts: Sequence[Text]) -> Any:
    """TRL's `_tokenize_prompts`, but it adds no second BOS token and leaves a prefilled assistant turn open."""
    begun = [not isinstance(prompt, str) and prompt[-1]["role"] == "assistant" for prompt in prompts]
    ids, images, fields = tokenize([each[:-1] if cut else each for each, cut in zip(prompts, begun, strict=True)])
    for row, prompt in enumerate(prompts):
        if isinstance(prompt, str):
            ids[row] = codec.prompt_tokens(prompt)
        elif begun[row]:
            # TRL's tokens may also list tools, so only the end is taken from the codec.
            head, whole = codec.encode(prompt[:-1]).ids, codec.encode(prompt).ids
            shared = next((at for at, token in enumerate(head) if whole[at : at + 1] != [token]), len(head))
            ids[row] = [*ids[row][: len(ids[row]) - len(head) + shared], *whole[shared:]]
            for key in {"token_type_ids", "mm_token_type_ids"} & fields.keys():
                fields[key][row] = [*fields[key][row], *[0] * len(whole)][: len(ids[row])]
    return ids, images, fields
