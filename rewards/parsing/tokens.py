"""From a model's tokens to text, keeping the special tokens that mark its thinking."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, groupby, pairwise
from typing import Any

from liftrl.rewards.parsing.messages import begun_reply, without_system_turn
from liftrl.rewards.parsing.respelling import ends_with_opener, respell
from liftrl.rewards.parsing.thinking import first_opening_tag, is_mark, open_thinking_at
from liftrl.rewards.records import STANDARD_TAGS, Tags, Text

# Text that is put first, so that a tokenizer treats what follows as the middle of a text and not as its start.
_ANCHOR = "a"
_PART = "\ufffd"  # What a part of a character decodes to.
_LONGEST_PART_RUN = 64
PROMPT_END = 24  # The tokens at the end of a prompt that may open the thinking.
_PROMPT_TAIL = 400
_PROBE = "liftrl-system"


class Decoder:
    """A tokenizer or processor, for reading what a model wrote.

    TRL decodes with `skip_special_tokens`, which deletes the thinking marks of gpt-oss, Gemma 4 and Mistral.
    `tags` are the user's own marks. They travel here, so whatever reads or writes a model's tokens follows them.
    """

    def __init__(
        self,
        processing_class: Any,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        eos_ids: Iterable[int] = (),
        tags: Tags | None = None,
    ) -> None:
        self.tags = tags
        self.processing_class = processing_class
        self.tokenizer = getattr(processing_class, "tokenizer", processing_class)
        self.takes_images = hasattr(processing_class, "image_processor")
        self.chat_template_kwargs = dict(chat_template_kwargs or {})
        self.eos_ids = [i for i in dict.fromkeys([self.tokenizer.eos_token_id, *eos_ids]) if i is not None]
        pad_id = self.tokenizer.pad_token_id
        self.pad_id: int = self.eos_ids[0] if pad_id is None else pad_id
        own_marks = tags.marks if tags else ()
        self._hidden = {*self.eos_ids, self.pad_id} | {
            index
            for index, token in self.tokenizer.added_tokens_decoder.items()
            if token.special and not is_mark(token.content) and not any(token.content in mark for mark in own_marks)
        }
        self._anchor = self.tokens(_ANCHOR)
        self._anchor_length = len(self._verbatim(self._anchor))
        self._pieces: dict[int, str] = dict.fromkeys(self._hidden, "")

    def tokens(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False)["input_ids"])

    def continuation_tokens(self, text: str) -> list[int]:
        """`tokens` in the middle of a reply, where SentencePiece adds no leading space."""
        ids = self.tokens(_ANCHOR + text)
        return ids[len(self._anchor) :] if ids[: len(self._anchor)] == self._anchor else self.tokens(text)

    def decode(self, ids: Sequence[int]) -> str:
        """The text, with its thinking marks and without other special tokens."""
        return self._verbatim([i for i in ids if i not in self._hidden])

    def piece(self, ids: Sequence[int]) -> str:
        """`decode` in the middle of a reply, where SentencePiece drops no leading space."""
        return self._verbatim(self._anchor + [i for i in ids if i not in self._hidden])[self._anchor_length :]

    def ends(self, ids: Sequence[int], length: int) -> list[float]:
        """The character at which each token ends, in a text of this length that closes with these tokens.

        A token that stops inside a character ends half-way through it. Text is never tokenized again: a model may
        spell it with other tokens than the tokenizer would.
        """
        for token in set(ids).difference(self._pieces):
            self._pieces[token] = self.piece([token])
        pieces = [self._pieces[token] for token in ids]
        lengths: list[float] = list(map(len, pieces))
        for broken, run in (
            groupby(range(len(ids)), lambda index: _PART in pieces[index]) if _PART in "".join(pieces) else ()
        ):
            if broken:
                start, *rest = run
                place = slice(start, start + 1 + len(rest))
                lengths[place] = self._lengths_of_parts(ids[place])
        return list(accumulate(lengths, initial=length - round(sum(lengths))))[1:]

    def _lengths_of_parts(self, ids: Sequence[int]) -> list[float]:
        """How many characters each token adds, in a run of tokens that hold parts of characters."""
        total, ends, start, whole = len(self.piece(ids)), [0.0], 0, 0
        for stop in range(1, len(ids)):
            # A run of invalid bytes never comes out whole, and would take quadratic time.
            text = self.piece(ids[start:stop]) if stop - start <= _LONGEST_PART_RUN else _PART
            end = whole + len(text.rstrip(_PART)) + 0.5 * text.endswith(_PART)
            ends.append(min(max(end, ends[-1]), total))
            if not text.endswith(_PART):
                start, whole = stop, whole + len(text)
        return [after - before for before, after in pairwise([*ends, total])]

    def completion(self, prompt: Text, ids: Sequence[int]) -> Text:
        """These tokens in the shape that TRL gives a reward function: text, or one message for a chat prompt."""
        tokenizer = self.tokenizer
        if isinstance(prompt, str):
            return str(tokenizer.decode(ids, skip_special_tokens=True))
        if getattr(tokenizer, "response_template", None) is None:
            return [{"role": "assistant", "content": tokenizer.decode(ids, skip_special_tokens=True)}]
        from trl.chat_template_utils import parse_response

        return [parse_response(tokenizer, list(ids), prefix=self.prompt_tokens(prompt))]

    def finished(self, ids: Sequence[int]) -> bool:
        return bool(ids) and (ids[-1] in self.eos_ids or ids[-1] == self.pad_id)

    def opening(self, ids: Sequence[int]) -> str:
        """The mark that these tokens end with, if any: one that opens the thinking, or a begun answer."""
        return _opening(self._verbatim(list(ids[-PROMPT_END:])), self.tags)

    def prompt_opening(self, prompt: Text, tags: Tags | None = None) -> str:
        """`opening`, for a prompt whose tokens are not at hand. `tags` take the place of the decoder's."""
        return _opening(self._rendered(prompt)[-_PROMPT_TAIL:], tags or self.tags)

    def thinking_mark(self, text: str) -> str:
        """The mark with which a reply opens its thinking; nothing if it has none."""
        if self.tags is None:
            return first_opening_tag(text)
        mark = first_opening_tag(respell(text, self.tags)[0])
        own = self.tags.thinking[0]
        return own if mark == STANDARD_TAGS.thinking[0] and own.strip() in text else mark

    def still_thinking(self, text: str) -> bool:
        """Whether a reply leaves its thinking open."""
        return open_thinking_at(respell(text, self.tags)[0] if self.tags else text) is not None

    def prompt_tokens(self, prompt: Text) -> list[int]:
        """The tokens of a prompt that has no images."""
        if not isinstance(prompt, str):
            return self.tokens(self._rendered(prompt))  # A chat template writes its own special tokens.
        ids = list(self.tokenizer(prompt)["input_ids"])
        own = self.tokens(prompt.lstrip())
        # A text that spells the start token gets no second one.
        return own if own[:1] == ids[:1] == [self.tokenizer.bos_token_id] else ids

    def as_template_takes(self, prompt: Text) -> Text:
        """The prompt, with any system text moved into the user's turn where the template has no other place for it."""
        if isinstance(prompt, str) or not prompt or prompt[0].get("role") != "system" or self._takes_system_turn:
            return prompt
        return without_system_turn(prompt)

    @cached_property
    def _takes_system_turn(self) -> bool:
        """Gemma's template refuses one, and some others drop it."""
        from jinja2 import TemplateError

        if not getattr(self.processing_class, "chat_template", None):
            return True
        try:
            return _PROBE in self._templated([{"role": "system", "content": _PROBE}, {"role": "user", "content": "?"}])
        except TemplateError:
            return False

    def _rendered(self, prompt: Text) -> str:
        taken = self.as_template_takes(prompt)
        return taken if isinstance(taken, str) else self._templated(taken)

    def _templated(self, prompt: Sequence[Mapping[str, Any]]) -> str:
        messages = [dict(message) for message in prompt]
        for message in messages:
            if self.takes_images and isinstance(message.get("content"), str):
                message["content"] = [{"type": "text", "text": message["content"]}]
        render = partial(self.processing_class.apply_chat_template, tokenize=False, **self.chat_template_kwargs)
        if not messages or messages[-1].get("role") != "assistant":
            return str(render(messages, add_generation_prompt=True))
        # A begun reply is continued. Templates drop or rewrite thinking, so that is added as it stands.
        head, begun = str(render(messages[:-1], add_generation_prompt=True)), begun_reply(prompt)
        if begun.strip() and not self.thinking_mark(begun):
            whole = str(render(messages, add_generation_prompt=False, continue_final_message=True))
            if whole.startswith(head):
                return whole
        opened = _opening(head[-_PROMPT_TAIL:], self.tags).strip()
        return head + (begun.lstrip().removeprefix(opened).lstrip() if opened else begun)

    def _verbatim(self, ids: Sequence[int]) -> str:
        # The backend is several times quicker than the tokenizer around it.
        return str(getattr(self.tokenizer, "backend_tokenizer", self.tokenizer).decode(ids, skip_special_tokens=False))


def _opening(tail: str, tags: Tags | None) -> str:
    if (start := ends_with_opener(tail, tags)) is not None:
        return tail[start:]
    answer_marks = (STANDARD_TAGS.answer[0], "\\boxed{", *(tags.answer[:1] if tags else ()))
    if mark := next((mark for mark in answer_marks if tail.rstrip(" ").endswith(mark)), None):
        return mark
    tag = open_thinking_at(tail)
    return tail[tag[0] :] if tag and not tail[tag[1] :].strip() else ""
