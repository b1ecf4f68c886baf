"""Between text and tokens: prompts in, and passes out."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jinja2 import TemplateError

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.parsing.tokens import Decoder
from liftrl.rewards.records import Text
from liftrl.rewards.scoring.rollout import Pass, read_pass
from liftrl.train.sampling.sampler import Request

_REPLY = "liftrl-reply"


class Codec(Decoder):
    """A tokenizer or processor, used as TRL's trainer uses it."""

    @property
    def chats(self) -> bool:
        return bool(getattr(self.processing_class, "chat_template", None))

    def encode(self, prompt: Text, images: Sequence[Any] = ()) -> Request:
        """A prompt, ready to sample from. Images may be given here or lie inside the messages.

        If the last message is the assistant's, it is a prefill that the model continues.
        """
        if isinstance(prompt, str) and not images:
            return Request(self.prompt_tokens(prompt))
        messages = self._messages(prompt, images)
        text = self._text(messages)
        if not self.takes_images:
            return Request(self.tokens(text))
        if not (held := self.images_of(messages)):
            return Request(self.unexpanded_tokens(messages))
        return Request([int(i) for i in self._processed([text], [held])["input_ids"][0]], held, messages)

    def render(self, prompt: Text, images: Sequence[Any] = ()) -> str:
        """The text that `encode` tokenizes, with one placeholder per image."""
        return prompt if isinstance(prompt, str) and not images else self._text(self._messages(prompt, images))

    def unexpanded_tokens(self, messages: Sequence[Mapping[str, Any]]) -> list[int]:
        """Tokenize the messages as the processor does, but with one placeholder token per image."""
        return self.prompt_tokens(self._text(messages))

    @staticmethod
    def images_of(prompt: Text, images: Sequence[Any] = ()) -> tuple[Any, ...]:
        """The images given, or else those inside the messages."""
        contents = () if isinstance(prompt, str) else (message.get("content") for message in prompt)
        parts = (part for content in contents if isinstance(content, list) for part in content)
        return tuple(images) or tuple(part["image"] for part in parts if part.get("image") is not None)

    def encode_all(self, prompts: Sequence[Text]) -> list[Request]:
        """Encode a batch, in which each prompt stands several times in a row."""
        requests: list[Request] = []
        for index, prompt in enumerate(prompts):
            requests.append(requests[-1] if index and prompt == prompts[index - 1] else self.encode(prompt))
        return requests

    def model_inputs(self, requests: Sequence[Request], device: Any) -> dict[str, Any]:
        """The requests as one left-padded batch of tensors, with their images' pixels."""
        import torch

        width = max(len(request.ids) for request in requests)

        def padded(rows: Iterable[Sequence[int]], filler: int) -> Any:
            return torch.tensor([[filler] * (width - len(row)) + list(row) for row in rows])

        inputs: dict[str, Any] = {}
        if requests[0].images:
            texts, images = [self._text(r.messages) for r in requests], [r.images for r in requests]
            inputs.update(self._processed(texts, images, padding=True, return_tensors="pt"))
            # Token types cover only the prompt, and a request may go on past it with text.
            for key in {"token_type_ids", "mm_token_type_ids"} & inputs.keys():
                kinds = (
                    row[mask.bool()].tolist() for row, mask in zip(inputs[key], inputs["attention_mask"], strict=True)
                )
                inputs[key] = padded(
                    (row + [0] * (len(r.ids) - len(row)) for row, r in zip(kinds, requests, strict=True)), 0
                )
        inputs["input_ids"] = padded((request.ids for request in requests), self.pad_id)
        inputs["attention_mask"] = padded(([1] * len(request.ids) for request in requests), 0)
        return {key: value.to(device) if torch.is_tensor(value) else value for key, value in inputs.items()}

    def read(self, request: Request, sample_ids: Sequence[int], prompt: Text) -> Pass:
        """Parse a sample. If the prompt opened a thinking tag, the trace's text starts with that tag."""
        return read_pass(self, prompt, self.opening(request.ids), sample_ids)

    def next_turn(self, user_text: str) -> list[int]:
        """The tokens that end a reply, add a user's turn and open the next reply."""
        turns = [("user", "?"), ("assistant", _REPLY), ("user", user_text)]
        return self.tokens(self.render([{"role": role, "content": text} for role, text in turns]).split(_REPLY, 1)[1])

    def _processed(self, texts: list[str], images: Sequence[Sequence[Any]], **options: Any) -> Any:
        """The processor's output. It adds a start token only where the template wrote none."""
        started = bool(self.tokenizer.bos_token) and texts[0].startswith(self.tokenizer.bos_token)
        return self.processing_class(
            images=list(map(list, images)), text=texts, add_special_tokens=not started, **options
        )

    def _messages(self, prompt: Text, images: Sequence[Any]) -> list[dict[str, Any]]:
        taken = self.as_template_takes(prompt)
        messages = [{"role": "user", "content": taken}] if isinstance(taken, str) else [dict(turn) for turn in taken]
        if self.takes_images:
            from trl.data_utils import prepare_multimodal_messages

            if images:
                messages = copy.deepcopy(messages)
            return list(prepare_multimodal_messages(messages, images=list(images) or None))
        parts = [part for message in messages if isinstance(message["content"], list) for part in message["content"]]
        if images or any(part.get("type") == "image" for part in parts):
            raise InputError(
                f"A prompt has images, but {self.tokenizer.name_or_path} is a text-only model. "
                "Use a vision-language model, or remove the images."
            )
        return messages

    def _text(self, messages: Sequence[Mapping[str, Any]]) -> str:
        if not self.chats:
            raise InputError(
                f"{self.tokenizer.name_or_path} has no chat template, so it cannot take chat turns. "
                "Use an instruct model, or plain-text prompts and the cue style `continue`."
            )
        try:
            return self._templated(messages)
        except (TemplateError, ValueError) as error:
            raise InputError(
                f"The chat template of {self.tokenizer.name_or_path} refuses a prompt: {error}. Change the prompt's "
                "turns to suit it, or give plain text with prompt_template."
            ) from error
