"""The parts of a run's config that say where problems come from and how to warm up."""

from dataclasses import dataclass
from typing import Any, Literal

from liftrl.rewards.base.options import Count, CountOrZero, Positive, Share, check_types, require
from liftrl.train.prompts import SYSTEM_PROMPT


@dataclass(frozen=True)
class DataConfig:
    """These keys stand at the top of a config, beside TRL's.

    Args:
        dataset_name: Required. A file, a folder, a hub data set, a benchmark's name, or `generated:` and one of
            `arithmetic`, `facts`, `safes`, `sums`, `rush_hour` and `pictures`.
        dataset_config, dataset_train_split: Which part of it to train on.
        eval_dataset_name, dataset_test_split: Where held-out problems come from. With neither, they are split off the
            training set, half of it at most.
        benchmark: The benchmark whose columns a local copy has.
        encoding: Of the data sets' text files, such as `cp1252`. By default it is detected.
        prompt_column, answer_column, solution_column: For columns that do not have one of the usual names.
        task: One checker for all rows. By default each row's `task` or gold answer picks one.
        system_prompt: By default it asks for thinking, an answer and a confidence, in tags. `null` gives none. A row's
            own is kept. Where the chat template has no system turn, it goes at the head of the user's.
        prompt_template: Plain text with `{prompt}` in it, in place of the chat template and the system prompt.
        processor_kwargs: For a vision-language model's processor, such as its image size. `track`, `study` and `probe`
            take them from the run. vLLM does not get them.
    """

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
    """The `generator:` section, for a `generated:` data set.

    Args:
        count: How many problems to make.
        seed: Of the problems.
        unanswerable: For `arithmetic`: the share of problems that lack a number.
        slips: For `arithmetic`: the share of the warm-up's worked traces that get the product wrong.
        shortcuts: For `facts`: the share of the warm-up's traces that say "Clearly I know this one." and guess.
        second_looks: For `facts`: the share of the warm-up's traces that have a cue, after which no fact is false.
        difficulty: `easy`, `medium` or `hard`. For `rush_hour`, the one kind of puzzle to make. For `arithmetic`, which
            levels to mix: `b` has one digit under `easy`, and `a` up to two under `medium` or three under `hard`,
            the default.
    """

    count: Count = 2000
    seed: int = 0
    unanswerable: Share = 0.0
    slips: Share = 0.0
    shortcuts: Share = 0.0
    second_looks: Share = 0.0
    difficulty: Literal["easy", "medium", "hard"] | None = None

    def __post_init__(self) -> None:
        check_types(self, "generator")


@dataclass(frozen=True)
class WarmupConfig:
    """The `warmup:` section: supervised training on the trace format, before GRPO.

    Args:
        steps: 0 skips the warm-up.
        batch_size, learning_rate, seed: The warm-up's own.
        template: Text to teach in place of the tags, with `{answer}`, perhaps `{solution}`, and either `{confidence}`
            (as in 0.7) or `{percent}` (as in 70%).
        own_working: Teach the start model's own working even where a row has a `solution`. Terse solutions can make a
            capable model worse.
        max_tokens: Of the start model's own replies, where they are sampled. By default `max_completion_length`.
    """

    steps: CountOrZero = 0
    batch_size: Count = 8
    learning_rate: Positive = 2e-4
    seed: int = 0
    template: str | None = None
    own_working: bool = False
    max_tokens: Count | None = None

    def __post_init__(self) -> None:
        check_types(self, "warmup")
        wanted = "false beside warmup.template, which is filled with the gold answer"
        require(not (self.own_working and self.template), "warmup.own_working", self.own_working, wanted)
        if (template := self.template) is not None:
            require("{answer}" in template, "warmup.template", template, "text with {answer} in it")
            states_one = "{confidence}" in template or "{percent}" in template
            require(states_one, "warmup.template", template, "text with {confidence} or {percent} in it")
