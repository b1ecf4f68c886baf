"""The judge's settings: a config file's `judge:` section."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar
from urllib.parse import urlsplit

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import Count, CountOrZero, NotNegative, Positive, check_types
from liftrl.rewards.base.secrets import redact
from liftrl.rewards.judge.rubric import VARIANTS

_NUMBERS = ("concurrency", "max_retries", "timeout", "max_tokens", "temperature", "max_outage_steps")


@dataclass(frozen=True)
class JudgeConfig:
    """The API key has no field, because configs are written to run folders and to W&B.

    Args:
        model: Required. Its name on the server.
        base_url: An OpenAI-compatible server that takes a JSON schema.
        api_key_env: The environment variable that holds the key, which is never stored or logged.
        variant: The prompt's wording: `definitions` or `questions`.
        concurrency: Requests in flight, in each process.
        max_retries: After a time-out, a lost connection, 429 or 5xx. Each waits as `Retry-After` asks.
        timeout: Seconds for each attempt, from connecting to the reply's last byte.
        max_tokens: Of a reply; a thinking model needs more. It is sent as both `max_tokens` and
            `max_completion_tokens`, or as the one that the server takes.
        temperature: `null` sends none, for models that refuse one.
        extra_body: Further request fields, such as `{"chat_template_kwargs": {"enable_thinking": false}}`.
        cache_dir: Where replies are kept. `null` turns the cache off.
        max_outage_steps: Training stops after more batches than this in a row without the judge.
    """

    role: ClassVar[str] = "judge"  # What messages call these settings.
    model: str = ""
    base_url: str = "http://127.0.0.1:8000/v1"
    api_key_env: str = "OPENAI_API_KEY"
    variant: str = VARIANTS[0]
    concurrency: Count = 8
    max_retries: CountOrZero = 4
    timeout: Positive = 120.0
    max_tokens: Count = 2048
    temperature: NotNegative | None = 0.0
    extra_body: Mapping[str, Any] | None = field(default=None, repr=False)  # It may hold a key.
    cache_dir: str | None = "~/.cache/liftrl/judge"
    max_outage_steps: CountOrZero = 10

    def __post_init__(self) -> None:
        redact({"extra_body": self.extra_body, "base_url": self.base_url})  # Messages hide these secrets from now on.
        role = self.role
        if not isinstance(self.model, str) or not self.model.strip():
            raise InputError(f"{role}.model is missing. Give the model's name as the server lists it.")
        _check_url(self.base_url, role)
        if not isinstance(self.api_key_env, str) or not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            # The value is not echoed: it may be the key itself.
            raise InputError(f"{role}.api_key_env must be the name of an environment variable, not the key in it.")
        if self.variant not in VARIANTS:
            raise InputError(f"{role}.variant is {self.variant!r}. Choose one of: {', '.join(VARIANTS)}.")
        check_types(self, role, only=_NUMBERS)
        if self.extra_body is not None and not isinstance(self.extra_body, Mapping):
            raise InputError(f"{role}.extra_body is {self.extra_body!r}. Give a mapping of request fields.")
        if self.cache_dir is not None and (isinstance(self.cache_dir, int | float) or not self.cache_dir):
            raise InputError(f"{role}.cache_dir is {self.cache_dir!r}. Give a folder, or null for no cache.")


def _check_url(base_url: object, role: str) -> None:
    advice = "Give the server's address, such as http://127.0.0.1:8000/v1."
    try:
        url = urlsplit(str(base_url))
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError as error:
        raise InputError(f"{role}.base_url is not a URL ({error}). {advice}") from error
    if url.username or url.password:
        raise InputError(f"{role}.base_url holds a login. Put the key in the variable that {role}.api_key_env names.")
    if not usable:
        raise InputError(f"{role}.base_url is {base_url!r}. {advice}")
