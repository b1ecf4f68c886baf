"""What an export keeps of its run, in `liftrl.json`: all that `liftrl generate` needs besides the weights."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.fingerprint.record import Fingerprint, read_fingerprint
from liftrl.rewards.base.stored_files import read_stored
from liftrl.rewards.files.fields.chat import content_text, user_text
from liftrl.rewards.records import FORMAT_VERSION, Tags, Text
from liftrl.train.prompts import SYSTEM_PROMPT, as_plain_text, default_system_prompt, with_system_prompt
from liftrl.train.reconsider.styles import Style
from liftrl.train.sampling.filters import filters_of

PROFILE_FILE = "liftrl.json"
PLACEHOLDER = "{prompt}"
# Given to an export's chat template as false, it leaves the prompt to the caller.
TEMPLATE_SWITCH = "liftrl_prompt"


@dataclass(frozen=True, slots=True)
class Prompting:
    """How a problem is put to the model, and how its reply is read. The fields are config keys."""

    system_prompt: str | None = SYSTEM_PROMPT
    prompt_template: str | None = None
    chat_template_kwargs: dict[str, Any] = field(default_factory=dict)
    processor_kwargs: dict[str, Any] = field(default_factory=dict)
    tags: Tags | None = None

    def overridden(self, system_prompt: str | None, tags: Tags | None) -> "Prompting":
        """After `--system_prompt` and `--tags`. The first is `default`, `none` or text, and replaces any template."""
        tags = tags or self.tags
        default = default_system_prompt(tags)
        if system_prompt is None:
            asks_by_default = self.system_prompt == default_system_prompt(self.tags)
            return replace(self, system_prompt=default if asks_by_default else self.system_prompt, tags=tags)
        text = {"default": default, "none": None}.get(system_prompt, system_prompt)
        return replace(self, system_prompt=text, prompt_template=None if text else self.prompt_template, tags=tags)

    def apply(self, prompt: Text, chats: bool) -> Text:
        """The prompt as training gave it. One that is in that form already, as in `held_out.jsonl`, is kept."""
        if template := self.prompt_template:
            before, *_, after = template.split(PLACEHOLDER)
            if isinstance(prompt, str) and prompt.startswith(before) and prompt[len(before) :].endswith(after):
                return prompt
            return template.replace(PLACEHOLDER, user_text(prompt))
        if not chats and self.system_prompt and isinstance(prompt, str) and prompt.startswith(self.system_prompt):
            return prompt
        turns = with_system_prompt(prompt, self.system_prompt)
        if any(part.get("type") != "text" for t in turns if isinstance(t["content"], list) for part in t["content"]):
            return turns
        turns = [{**turn, "content": content_text(turn)} for turn in turns]
        return turns if chats else as_plain_text(turns)


@dataclass(frozen=True, slots=True)
class SecondLook:
    """A gate that no longer moves, and what a first pass gets when it opens."""

    ranges: list[tuple[float, float | None]]  # Mean entropies in (low, high], in nats. None is no upper bound.
    temperature: float  # The one at which those entropies were measured.
    entropy_over: Literal["both", "thinking", "answer"]
    cues: list[str]
    style: Style
    max_tokens: int | None

    def opens(self, entropy: float) -> bool:
        return any(low < entropy and (high is None or entropy <= high) for low, high in self.ranges)


class Ballot(NamedTuple):
    """A sample as a vote counts it."""

    group: int | None  # The same for the samples of a problem that give the same answer. None without an answer.
    confidence: float | None
    correct: bool | None = None


@dataclass(frozen=True, slots=True)
class HeldOut:
    """The run's evaluation of this very model: first passes, problem by problem."""

    temperature: float
    max_tokens: int | None
    problems: list[list[Ballot]]
    filters: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Profile:
    prompting: Prompting | None = None  # None where nothing says how the model was prompted.
    temperature: float = 1.0
    max_tokens: int = 512
    run_gate: SecondLook | None = None
    study_gate: SecondLook | None = None
    held_out: HeldOut | None = None
    template_prompts: bool = False  # The chat template adds the prompt by itself, unless TEMPLATE_SWITCH is false.
    filters: dict[str, Any] = field(default_factory=dict)  # Those that training sampled with, such as `top_p`.
    chat_template_kwargs: dict[str, Any] = field(default_factory=dict)  # The trainer's, for want of a `prompting`.
    tools: bool = False  # It was trained with tools or an environment.
    correctness: str | None = None  # The function that graded it, if any. Only a name: it is never imported.
    right_at: float = 1.0

    @property
    def prompting_or_default(self) -> Prompting:
        return self.prompting or Prompting(chat_template_kwargs=self.chat_template_kwargs)


def trained_profile(fingerprint: Fingerprint | None) -> Profile:
    """What a fingerprint says of using its model. Without one, the defaults."""
    if fingerprint is None:
        return Profile()
    return Profile(
        temperature=fingerprint.temperature,
        max_tokens=fingerprint.max_tokens or Profile().max_tokens,
        filters=filters_of(fingerprint.sampling),
        chat_template_kwargs=fingerprint.chat_template_kwargs,
        tools=fingerprint.tools,
        correctness=fingerprint.correctness,
        right_at=fingerprint.right_at,
    )


def read_profile(folder: Path) -> Profile | None:
    """An export's profile. None for any other folder."""
    path = folder / PROFILE_FILE
    if not path.is_file():
        return None
    try:
        return msgspec.convert(read_stored(path), Profile)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is damaged ({error}). Restore the file, or export the run again.") from None


def model_profile(name: str | Path, revision: str | None = None) -> Profile:
    """The profile of a model's folder or hub id. A model that no trainer of ours saved has the defaults."""
    folder = Path(name)
    if not folder.exists():
        from transformers.utils import cached_file

        try:
            folder = Path(cached_file(str(name), PROFILE_FILE, revision=revision) or folder / PROFILE_FILE).parent
        except (OSError, ValueError):  # If the model itself cannot be reached, loading it says so.
            return Profile()
    return read_profile(folder) or trained_profile(read_fingerprint(folder))


def write_profile(folder: Path, profile: Profile) -> None:
    """One line a key: indented throughout, the held-out samples would take thousands."""
    stored = {"format_version": FORMAT_VERSION, **msgspec.to_builtins(profile)}
    lines = (b'  "%b": %b' % (key.encode(), msgspec.json.encode(value)) for key, value in stored.items())
    (folder / PROFILE_FILE).write_bytes(b"{\n" + b",\n".join(lines) + b"\n}\n")
