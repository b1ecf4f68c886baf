"""The judge's settings: a config file's `judge:` section."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar
from urllib.parse import urlsplit

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.secrets import redact
from liftrl.rewards.judge.rubric import VARIANTS

_LEAST = {"concurrency": 1, "max_retries": 0, "max_tokens": 1, "max_outage_steps": 0}


@dataclass(frozen=True)
class JudgeConfig:
    """There is no field for the API key, because configs are written to run folders and to W&B."""

    role: ClassVar[str] = "judge"  # What messages call these settings.
    model: str = ""  # Required: the name that the server knows it by.
    base_url: str = "http://127.0.0.1:8000/v1"
    api_key_env: str = "OPENAI_API_KEY"
    variant: str = VARIANTS[0]  # The wording of the prompt.
    concurrency: int = 8
    max_retries: int = 4
    timeout: float = 120.0  # Seconds, for each attempt.
    max_tokens: int = 2048
    temperature: float | None = 0.0  # None sends none, for models that refuse one.
    # Further request fields, such as `chat_template_kwargs`. They may hold a key.
    extra_body: Mapping[str, Any] | None = field(default=None, repr=False)
    cache_dir: str | None = "~/.cache/liftrl/judge"  # None turns the cache off.
    max_outage_steps: int = 10  # Training stops after more steps than this in a row without the judge.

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
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if type(value) is not int or value < least:
                raise InputError(f"{role}.{name} is {value!r}. Give a whole number, {least} or more.")
        if not _is_number(self.timeout) or self.timeout <= 0:
            raise InputError(f"{role}.timeout is {self.timeout!r}. Give a number of seconds above 0.")
        if self.temperature is not None and (not _is_number(self.temperature) or self.temperature < 0):
            raise InputError(f"{role}.temperature is {self.temperature!r}. Give a number, 0 or more, or null.")
        if self.extra_body is not None and not isinstance(self.extra_body, Mapping):
            raise InputError(f"{role}.extra_body is {self.extra_body!r}. Give a mapping of request fields.")
        if self.cache_dir is not None and (isinstance(self.cache_dir, int | float) or not self.cache_dir):
            raise InputError(f"{role}.cache_dir is {self.cache_dir!r}. Give a folder, or null for no cache.")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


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
