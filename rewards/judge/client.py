"""One request to the judge's server. The `openai` client does the retries, and honours `Retry-After`."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import orjson

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.printable import printable
from liftrl.rewards.base.secrets import hide
from liftrl.rewards.judge.config import JudgeConfig

_MAX_DETAIL = 300
# Ollama reads only the old name, OpenAI refuses both at once and its reasoning models the old, and others the new.
_LIMIT_FIELDS = (("max_completion_tokens", "max_tokens"), ("max_completion_tokens",), ("max_tokens",))
_ABOUT_LIMIT = re.compile(r"max_(completion_)?tokens")
# A server fills in what a request leaves out, as vLLM does from the model's generation_config.json. A repetition
# penalty then changes even a greedy reply: it works against quoting the trace, and against giving a label twice.
NEUTRAL_SAMPLING = {
    "top_p": 1.0,
    "top_k": -1,
    "min_p": 0.0,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    "repetition_penalty": 1.0,
    "repeat_penalty": 1.0,  # llama.cpp's name for it.
}
_OPENAI_FIELDS = {"top_p", "frequency_penalty", "presence_penalty"}
_SMALLEST_CONTEXT = 256  # A smaller count of prompt tokens is not a context's size.
_MOST_CHARACTERS_PER_TOKEN = 5.5
# Narrow, because a server may quote the trace, and a trace may be about heat.
_REFUSES_TEMPERATURE = re.compile(
    r"(unsupported|invalid)( value| parameter)?\W+temperature|temperature\W+(does not support|is not supported"
    r"|is deprecated|may only be set)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Failure:
    kind: Literal["misconfigured", "unavailable", "rejected", "cut_off", "truncated", "malformed", "not_sent"]
    message: str  # The cause and the fix.


@dataclass(frozen=True, slots=True)
class Response:
    content: str | Failure
    prompt_tokens: int = 0
    completion_tokens: int = 0
    from_ollama: bool = False


MALFORMED = Failure(
    "malformed", "the reply did not fit the JSON schema. Use a server and a model that support structured output."
)


class Client:
    """Safe to share between threads. It sends the `optional` fields, but not those that it finds to be `refused`."""

    def __init__(self, config: JudgeConfig, optional: Mapping[str, Any], refused: set[str]) -> None:
        import openai

        from liftrl.rewards.base.deadline import DeadlineClient

        self._config, self._optional, self._refused = config, optional, refused
        self._limit_fields: Sequence[tuple[str, ...]] = _LIMIT_FIELDS
        self._answered = False
        self._key = os.environ.get(config.api_key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{config.api_key_env} holds characters that an API key cannot have. Set it again.")
        self._openai = openai.OpenAI(
            base_url=config.base_url,
            api_key=self._key or "none",  # The client insists on a key; a self-hosted server needs none.
            timeout=config.timeout,
            max_retries=config.max_retries,
            http_client=DeadlineClient(config.timeout),
        )

    def close(self) -> None:
        self._openai.close()

    def send(self, request: Mapping[str, Any]) -> Response:
        """The reply, unless the server made room for it by dropping part of the prompt.

        Ollama does that without a word, and its OpenAI endpoint cannot forbid it. It counts only the tokens that it
        kept. So the prompt is sent again, longer by the length of the reply, and the count must grow by as much.
        """
        response = self._send(request)
        if not _may_be_truncated(request, response):
            return response
        padding = max(response.completion_tokens, 1)
        probe = self._send(_padded(request, padding))
        content = response.content
        if isinstance(probe.content, Failure) and probe.content.kind == "unavailable":
            content = probe.content
        elif 0 < probe.prompt_tokens < response.prompt_tokens + padding:
            content = Failure(
                "truncated",
                "the prompt and the reply did not fit the server's context, so it dropped part of the prompt. Give "
                "it a longer context. For Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768.",
            )
        return replace(response, content=content, prompt_tokens=response.prompt_tokens + probe.prompt_tokens)

    def _send(self, request: Mapping[str, Any]) -> Response:
        import openai

        try:
            body = self._post(request)
        except openai.APITimeoutError:
            advice = f"Raise the {self._config.role}'s timeout or lower its concurrency."
            return Response(Failure("unavailable", f"no reply came in {self._config.timeout:g} s. {advice}"))
        except openai.APIConnectionError as error:
            cause = self._detail(error.__cause__ or error)
            advice = f"Start the server (`vllm serve MODEL`) or correct the {self._config.role}'s base_url."
            return Response(Failure("unavailable", f"the connection failed ({cause}). {advice}"))
        except openai.APIStatusError as error:
            said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            return Response(self._refusal(error.status_code, f"HTTP {error.status_code} ({self._detail(said)})"))
        return self._read(body, bool(request.get("logprobs")))

    def _post(self, request: Mapping[str, Any]) -> bytes:
        """Drop the optional fields that the server refuses, try each name of the token limit, and keep what works."""
        import openai

        rest = {key: value for key, value in request.items() if key != "max_completion_tokens"}
        limits, refused = list(self._limit_fields), set(self._refused)
        while True:
            sampling = {name: value for name, value in self._optional.items() if name not in refused}
            named: dict[str, Any] = {**rest, **dict.fromkeys(limits[0], request["max_completion_tokens"])}
            named["extra_body"] = sampling | request.get("extra_body", {})
            try:
                # Raw, because the client's own parsing lets a proxy's HTML page or a missing field through.
                reply = self._openai.chat.completions.with_raw_response.create(**named)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                said = str(error.body)
                if blamed := {name for name in sampling if re.search(rf"(?i)\b{name.replace('_', '_?')}\b", said)}:
                    refused |= blamed
                elif len(limits) > 1 and _ABOUT_LIMIT.search(said):
                    del limits[0]
                elif sampling.keys() - _OPENAI_FIELDS and not (self._answered or _REFUSES_TEMPERATURE.search(said)):
                    refused |= sampling.keys() - _OPENAI_FIELDS  # It may refuse a field without naming it.
                else:
                    raise
            else:
                self._limit_fields, self._answered = limits[:1], True
                self._refused |= refused
                return reply.content

    def _refusal(self, status: int, said: str) -> Failure:
        if status in (401, 403):
            state = "Check the key in" if self._key else "Put the key in the environment variable"
            return Failure("misconfigured", f"{said}. {state} {self._config.api_key_env}.")
        if status in (404, 405):
            return Failure("misconfigured", f"{said}. Check the model's name, and that base_url ends in /v1.")
        if status in (408, 409, 429) or status >= 500:
            return Failure("unavailable", f"{said}. Try again later, or lower the {self._config.role}'s concurrency.")
        if self._config.role != "judge":
            return Failure("rejected", f"{said}. The model must give logprobs, and have the trace in its context.")
        if self._config.temperature is not None and _REFUSES_TEMPERATURE.search(said):
            advice = "Send no temperature: set judge.temperature to null, or give --judge_temperature none."
            return Failure("misconfigured", f"{said}. {advice}")
        advice = "The model must take JSON schemas, any images given, and the trace plus max_tokens in its context."
        return Failure("rejected", f"{said}. {advice}")

    def _read(self, body: bytes, wants_logprobs: bool) -> Response:
        """The reply's text, or else its first token's top logprobs as JSON."""
        try:
            completion = orjson.loads(body)
            usage = completion.get("usage") or {}
            tokens = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
            choice = completion["choices"][0]
            finish_reason, content = choice.get("finish_reason"), choice["message"].get("content")
            if wants_logprobs:
                first = ((choice.get("logprobs") or {}).get("content") or [{}])[0]
                finish_reason, content = None, orjson.dumps(first.get("top_logprobs") or []).decode()
        except (ValueError, LookupError, TypeError, AttributeError):
            return Response(Failure("malformed", "the reply was not a chat completion. Check base_url."))
        if finish_reason == "length":
            content = Failure("cut_off", f"the reply was cut off. Raise max_tokens above {self._config.max_tokens}.")
        elif not isinstance(content, str) or finish_reason in ("content_filter", "abort", "error"):
            content = MALFORMED
        return Response(content, *tokens, from_ollama=completion.get("system_fingerprint") == "fp_ollama")

    def _detail(self, said: object) -> str:
        """A server's own words, fit for a log: servers echo keys and traces."""
        text = str(said).replace(self._key, "***") if self._key else str(said)
        return printable(" ".join(hide(text)[:_MAX_DETAIL].split()))


def _may_be_truncated(request: Mapping[str, Any], response: Response) -> bool:
    """Whether the server is Ollama or, as behind a proxy, counts too few tokens or about a usual context's size."""
    tokens = response.prompt_tokens
    texts = (m["content"] if isinstance(m["content"], str) else m["content"][-1]["text"] for m in request["messages"])
    too_few = tokens * _MOST_CHARACTERS_PER_TOKEN < sum(map(len, texts))
    return tokens >= _SMALLEST_CONTEXT and (response.from_ollama or too_few or (tokens + 4) % 512 <= 8)


def _padded(request: Mapping[str, Any], tokens: int) -> dict[str, Any]:
    """The request with so many more tokens of prompt, and a reply of one token."""
    *earlier, last = request["messages"]
    content, padding = last["content"], " again" * tokens
    longer = content + padding if isinstance(content, str) else [*content, {"type": "text", "text": padding}]
    return {**request, "messages": [*earlier, {**last, "content": longer}], "max_completion_tokens": 1}
