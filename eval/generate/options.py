"""What a caller may ask of `generate`. The fields are the command's flags."""

from dataclasses import dataclass
from typing import Any, Literal

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import check_types, require

Vote = Literal["confidence", "majority", "best"]


@dataclass(frozen=True)
class Options:
    """None leaves a setting to the model's run, or to its export."""

    samples: int = 1
    vote: Vote | None = None
    abstain_below: float | None = None
    target_error: float | None = None
    fit_on: str | None = None
    correctness: Any = None  # As `LiftReward` takes it.
    right_at: float | None = None
    gate: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    seed: int = 0
    system_prompt: str | None = None
    tags: Any = None  # As `LiftReward` takes them.
    plain_prompts: bool = False
    chat_template_kwargs: dict[str, Any] | None = None
    base_model: str | None = None
    model_revision: str | None = None
    trust_remote_code: bool = False
    backend: Literal["transformers", "vllm"] = "transformers"
    batch_size: int | None = None
    vllm_args: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        check_types(self, "")
        for name, least in (("samples", 1), ("max_tokens", 1), ("batch_size", 1), ("temperature", 0), ("seed", 0)):
            value = getattr(self, name)
            require(value is None or value >= least, name, value, f"{least} or more")
        require(0 <= (self.abstain_below or 0) <= 1, "abstain_below", self.abstain_below, "from 0 to 1, such as 0.7")
        require(self.right_at is None or 0 < self.right_at <= 1, "right_at", self.right_at, "above 0, and 1 at most")
        target = self.target_error
        require(target is None or 0 < target < 1, "target_error", target, "between 0 and 1, such as 0.1")
        if target is not None and self.abstain_below is not None:
            raise InputError("--target_error chooses the threshold. Drop it, or --abstain_below.")
        if target is None and self.fit_on is not None:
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
