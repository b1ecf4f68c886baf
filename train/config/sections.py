"""The parts of a run's config that say where problems come from and how to warm up."""

from dataclasses import dataclass
from typing import Any, Literal

from liftrl.rewards.base.options import check_types, require
from liftrl.train.prompts import SYSTEM_PROMPT


@dataclass(frozen=True)
class DataConfig:
    """These keys stand at the top of a config, beside TRL's."""

    dataset_name: str = ""
    dataset_config: str | None = None
    dataset_train_split: str | None = None
    dataset_test_split: str | None = None
    eval_dataset_name: str | None = None
    benchmark: str | None = None
    encoding: str | None = None
    prompt_column: str | None = None
    answer_column: str | None = None
    solution_column: str | None = None
    task: str | None = None
    system_prompt: str | None = SYSTEM_PROMPT
    prompt_template: str | None = None
    processor_kwargs: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        check_types(self, "")
        wanted = "a file, a folder, a hub data set, a benchmark's name or generated:arithmetic"
        require(bool(self.dataset_name), "dataset_name", self.dataset_name or None, wanted)
        template = self.prompt_template
        require(template is None or "{prompt}" in template, "prompt_template", template, "text with {prompt} in it")


@dataclass(frozen=True)
class GeneratorConfig:
    count: int = 2000
    seed: int = 0
    unanswerable: float = 0.0
    shortcuts: float = 0.0
    second_looks: float = 0.0
    difficulty: Literal["easy", "medium", "hard"] | None = None

    def __post_init__(self) -> None:
        check_types(self, "generator")
        require(self.count > 0, "generator.count", self.count, "at least 1")
        for name in ("unanswerable", "shortcuts", "second_looks"):
            require(0 <= getattr(self, name) < 1, f"generator.{name}", getattr(self, name), "a share, such as 0.1")


@dataclass(frozen=True)
class WarmupConfig:
    steps: int = 0
    batch_size: int = 8
    learning_rate: float = 2e-4
    seed: int = 0
    template: str | None = None
    max_tokens: int | None = None  # Of the start model's own replies. By default, max_completion_length.

    def __post_init__(self) -> None:
        check_types(self, "warmup")
        for part in ("{answer}", "{confidence}"):
            require(
                self.template is None or part in self.template,
                "warmup.template",
                self.template,
                f"text with {part} in it",
            )
        require(self.steps >= 0, "warmup.steps", self.steps, "0 or more")
        require(self.max_tokens is None or self.max_tokens > 0, "warmup.max_tokens", self.max_tokens, "at least 1")
        require(self.batch_size > 0, "warmup.batch_size", self.batch_size, "at least 1")
        require(self.learning_rate > 0, "warmup.learning_rate", self.learning_rate, "above 0")
