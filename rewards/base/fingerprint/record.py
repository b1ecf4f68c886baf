"""What a fingerprint holds, and its file. It has no path, no credential and no text of a problem."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from liftrl.rewards.base.atomic import atomic_open
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import read_stored
from liftrl.rewards.records import FORMAT_VERSION

FINGERPRINT_FILE = "liftrl_fingerprint.json"
Dtype = Literal["float32", "bfloat16", "float16"]


@dataclass(frozen=True, slots=True)
class Tokens:
    """What a tokenizer makes of a fixed question."""

    chat_text: str | None  # The question as a user's turn. None if the template is missing or refuses it.
    chat_ids: list[int] | None
    plain_ids: list[int]
    vocabulary: str  # A hash of every token and its id.
    eos_token: str | None


@dataclass(frozen=True, slots=True)
class Logits:
    """A model's logits for the tokens in `columns`, after each of `ids`. Each row is centred."""

    ids: list[int]
    columns: list[int]
    values: list[list[float]]
    precision: Dtype  # The coarsest that the forward pass may have used.


@dataclass(frozen=True, slots=True)
class Fingerprint:
    tokens: Tokens
    logits: Logits
    weights: dict[str, list[float]]  # A few values of each: in half precision, a finer test than the logits.
    config: dict[str, Any]
    dtype: Dtype
    seed: int
    chat_template_kwargs: dict[str, Any]
    eos_ids: list[int]
    temperature: float
    max_tokens: int | None
    sampling: dict[str, Any]  # The trainer's other settings for it, such as `top_p`.
    tools: bool  # Rollouts had tools or an environment.
    adapters: list[str]  # Those that were active.
    correctness: str | None = None  # The name of the function that graded them, where liftrl's checker did not.
    right_at: float = 1.0


def read_fingerprint(folder: str | Path) -> Fingerprint | None:
    """None for a model that was saved without one."""
    path = Path(folder) / FINGERPRINT_FILE
    if not path.is_file():
        return None
    try:
        return msgspec.convert(read_stored(path), Fingerprint)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{path} is damaged ({error}). Restore it, or remove it to use the model unverified."
        ) from None


def write_fingerprint(folder: Path, fingerprint: Fingerprint) -> None:
    with atomic_open(folder / FINGERPRINT_FILE) as file:
        file.write(msgspec.json.encode({"format_version": FORMAT_VERSION, **msgspec.to_builtins(fingerprint)}) + b"\n")


def without_paths(config: Mapping[str, Any]) -> dict[str, Any]:
    """Configs note where their model or its vocabulary was loaded from."""

    def is_path(key: str, value: Any) -> bool:
        local = key.endswith(("_file", "_path", "_dir")) and isinstance(value, str) and os.path.isabs(value)
        return local or key in ("_name_or_path", "name_or_path")

    return {k: without_paths(v) if isinstance(v, dict) else v for k, v in config.items() if not is_path(k, v)}
