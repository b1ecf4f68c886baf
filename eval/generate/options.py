"""What a caller may ask of `generate`. The fields are the command's flags."""

from dataclasses import dataclass
from typing import Any, Literal

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import (
    Count,
    CountOrZero,
    NotNegative,
    PositiveShare,
    Probability,
    UpToOne,
    check_types,
)

Vote = Literal["confidence", "majority", "best"]


@dataclass(frozen=True)
class Options:
    """None leaves a setting to the model's run, or to its export."""

    samples: Count = 1
    vote: Vote | None = None
    abstain_below: Probability | None = None
    target_error: PositiveShare | None = None
    fit_on: str | None = None
    correctness: Any = None  # As `LiftReward` takes it.
    right_at: UpToOne | None = None
    gate: str | None = None
    temperature: NotNegative | None = None
    max_tokens: Count | None = None
    seed: CountOrZero = 0
    system_prompt: str | None = None
    tags: Any = None  # As `LiftReward` takes them.
    plain_prompts: bool = False
    chat_template_kwargs: dict[str, Any] | None = None
    base_model: str | None = None
    model_revision: str | None = None
    trust_remote_code: bool = False
    backend: Literal["transformers", "vllm"] = "transformers"
    batch_size: Count | None = None
    vllm_args: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        check_types(self, "")
        if self.target_error is not None and self.abstain_below is not None:
            raise InputError("--target_error chooses the threshold. Drop it, or --abstain_below.")
        if self.target_error is None and self.fit_on is not None:
            raise InputError("--fit_on has nothing to fit. Add --target_error.")
        if self.vote == "majority" and self.samples == 1:
            raise InputError("One sample always agrees with itself. With --vote majority, give --samples 2 or more.")
        if self.temperature == 0 and self.samples > 1:
            raise InputError("At --temperature 0 all samples are the same. Raise it, or drop --samples.")
        if self.plain_prompts and self.system_prompt not in (None, "none"):
            raise InputError("--plain_prompts leaves no place for a system prompt. Drop it, or --system_prompt.")
        if self.vllm_args and self.backend != "vllm":
            raise InputError("--vllm_args was given without vLLM. Add --backend vllm.")

    @property
    def samples_at_once(self) -> int:
        """vLLM needs many to keep its batches full. A crash loses at most this many."""
        return self.batch_size or (512 if self.backend == "vllm" else 32)
