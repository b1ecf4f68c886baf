"""What counts as a secret in a setting, and keeping it out of files, logs and W&B.

A secret is a value under a name such as `hub_token`, `api_key`, `password` or `headers`, a URL's login or key, or
text that is shaped like a well-known service's key.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

REDACTED = "<redacted>"
SECRETS_VARIABLE = "LIFTRL_SECRETS"  # How a child process gets the secrets that its config file lacks.

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:secrets?|pass(?:word|wd|phrase)|^pass|pwd|credentials?|auth|authorization|bearer|jwt|cookies?|headers"
    r"|sig|signature|api_?keys?|access_key_id|(?:api|auth|access)_?tokens?|token|key)$"
)
# A token of the vocabulary, or the key of a row or a cache.
_HARMLESS_NAME = re.compile(
    r"(?:^|_)(?:(?:[be]o[a-z]|pad|padding|unk|sep|cls|mask|image|img|video|audio|vision|start|end|stop|step|think"
    r"|special|yes|no|good|bad|positive|negative|first|last|per)_token"
    r"|(?:answer|prompt|text|label|input|output|column|row|sort|group|cache|id|solution|metric|score)_key)$"
)
_VOCABULARY_TOKEN = re.compile(r"<[^<>]*>|\[\w*\]")
_URL_LOGIN = re.compile(r"(?:(?<=://)[^\s/?#:]*:[^\s/?#]*|(?:(?<=http://)|(?<=https://))[^\s/?#]+)(?=@)")
_URL_PARAMETER = re.compile(r"(?<=[?&])([\w.-]+)=([^\s&#'\"]+)")
_KEY_SHAPED = re.compile(r"\b(?:(?:hf_|gh[pous]_|sk-[\w-]{0,12})[A-Za-z0-9]{20}[\w-]*|(?<=Bearer )[\w.~+/=-]{16,})")
_QUOTED_SETTING = re.compile(r"""(["'])([\w-]+)\1: ?(["'])(.+?)\3""")
_SHORTEST_SEARCHED = 6  # Hiding a shorter one, such as "none", would garble messages.
_seen: set[str] = set()


def redact(value: Any) -> Any:
    """Settings with `REDACTED` in the place of each secret. From now on, `hide` knows these secrets too.

    >>> redact({"hub_token": "abc", "eos_token": "</s>", "url": "https://me:pw@host/v1?key=abc&v=2"})
    {'hub_token': '<redacted>', 'eos_token': '</s>', 'url': 'https://<redacted>@host/v1?key=<redacted>&v=2'}
    """
    return _redact(value, secret=False)


def without_secrets(value: Any) -> Any:
    """Settings with their secrets left out: what to compare, to hash, or to use again.

    >>> without_secrets({"hub_token": "abc", "url": "https://me:pw@host/v1?key=abc&v=2"})
    {'url': 'https://host/v1?v=2'}
    """
    return drop_redacted(redact(value))


def drop_redacted(value: Any) -> Any:
    """Settings without what `redact` left in them, which must never be sent as a key."""
    if not any(REDACTED in leaf for _, leaf in leaves(value) if isinstance(leaf, str)):
        return value
    if isinstance(value, Mapping):
        return {key: drop_redacted(item) for key, item in value.items() if not _only_redacted(item)}
    if isinstance(value, list | tuple):
        return [drop_redacted(item) for item in value if not _only_redacted(item)]
    if (inner := _json_mapping(value)) is not None:
        return json.dumps(drop_redacted(inner))
    return re.sub(rf"(?<=[?&])[\w.-]+={REDACTED}&?|{REDACTED}@?", "", value).rstrip("?&")


def secrets_environment(values: Mapping[str, Any]) -> dict[str, str]:
    """For a child process that reads `redact(values)` from a file. `load_config` puts the secrets back."""
    held = {key: value for key, value in values.items() if redact({key: value}) != {key: value}}
    return {SECRETS_VARIABLE: json.dumps(held)} if held else {}


def hide(text: str) -> str:
    """A message without the secrets that it quotes."""
    for secret in sorted(_seen, key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    text = _QUOTED_SETTING.sub(
        lambda found: (
            found[0].removesuffix(found[4] + found[3]) + REDACTED + found[3]
            if _names_a_secret(found[2], found[4])
            else found[0]
        ),
        text,
    )
    return _redact_text(text, remember=False)


def hide_in_command(words: Sequence[str]) -> list[str]:
    """A command line without its secrets.

    >>> hide_in_command(["--hub_token", "abc", "--a.b={token: abc}", "--max_tokens", "5"])
    ['--hub_token', '<redacted>', '--a.b=<redacted>', '--max_tokens', '5']
    """
    hidden, secret = [], False
    for word in words:
        flag, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
        secret = any(map(_names_a_secret, flag[2:].split("."))) if flag else secret
        inside = "://" not in value or "{" in value
        holds = inside and any(map(_names_a_secret, re.findall(r"([\w-]+)[\"']? ?[:=]", value)))
        hidden.append(flag + equals + (REDACTED if value and (secret or holds) else hide(value)))
    return hidden


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value in nested settings, with its dotted name."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item, name)
    else:
        yield name, value


def _names_a_secret(name: object, value: object = None) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", str(name)).lower()
    in_vocabulary = words.endswith("_token") and isinstance(value, str) and _VOCABULARY_TOKEN.fullmatch(value)
    a_section = words.endswith(("key", "token")) and isinstance(value, Mapping)
    return bool(_SECRET_NAME.search(words) and not (_HARMLESS_NAME.search(words) or in_vocabulary or a_section))


def _redact(value: Any, secret: bool) -> Any:
    """What holds no secret is returned itself, so that it keeps its type."""
    if isinstance(value, Mapping):
        items = {key: _redact(item, secret or _names_a_secret(key, item)) for key, item in value.items()}
        return value if all(items[key] is item for key, item in value.items()) else items
    if isinstance(value, list | tuple):
        listed = [_redact(item, secret) for item in value]
        return value if all(new is old for new, old in zip(listed, value, strict=True)) else listed
    if secret and (type(value) is int or (isinstance(value, str) and value)):
        return _remembered(str(value))
    if not isinstance(value, str):
        return value
    if (inner := _json_mapping(value)) is not None:  # transformers takes a mapping as JSON text too.
        return value if (redacted := redact(inner)) is inner else json.dumps(redacted)
    if len(value.removeprefix("Bearer ").split()) > 1:  # Prose, such as a prompt, is the model's input and stays whole.
        return value
    return value if (text := _redact_text(value, remember=True)) == value else text


def _redact_text(text: str, remember: bool) -> str:
    def hidden(secret: str) -> str:
        return _remembered(secret) if remember else REDACTED

    if "://" in text:
        text = _URL_LOGIN.sub(lambda login: hidden(login[0].rpartition(":")[2] or login[0]), text)
        text = _URL_PARAMETER.sub(lambda one: f"{one[1]}={hidden(one[2])}" if _names_a_secret(one[1]) else one[0], text)
    return _KEY_SHAPED.sub(lambda key: hidden(key[0]), text)


def _remembered(secret: str) -> str:
    bare = secret.removeprefix("Bearer ")
    if len(bare) >= _SHORTEST_SEARCHED and bare not in REDACTED:
        _seen.add(bare)
    return REDACTED


def _only_redacted(value: Any) -> bool:
    found = [leaf for _, leaf in leaves(value)]
    return bool(found) and all(isinstance(leaf, str) and leaf == REDACTED for leaf in found)


def _json_mapping(text: str) -> dict[str, Any] | None:
    try:
        parsed: dict[str, Any] | None = json.loads(text) if text.startswith("{") else None
    except ValueError:
        return None
    return parsed
