"""Loading a scorer's model in a process that is training another. Import it only when a model is needed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from transformers import AutoTokenizer
from transformers.generation import GenerateDecoderOnlyOutput
from transformers.integrations import deepspeed

from liftrl.rewards.base.errors import InputError

# A model's argument for its cache. transformers renamed it within the range of versions that liftrl takes.
CACHE = "cache" if "cache" in GenerateDecoderOnlyOutput.__dataclass_fields__ else "past_key_values"


def load_tokenizer(name: str, option: str) -> Any:
    with _naming(name, option):
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def load_model(
    kind: Any, name: str, option: str, device: str | None, gpu_dtype: str = "float32", revision: str | None = None
) -> Any:
    """The whole model, ready for inference on `device`. `option` is the setting that named it."""
    place = _device(device, option)
    dtype = "float32" if place.type == "cpu" else gpu_dtype
    with _naming(name, option), unsharded(), torch.random.fork_rng(devices=[]):
        model, report = kind.from_pretrained(
            name, dtype=dtype, revision=revision or "main", output_loading_info=True, trust_remote_code=False
        )
    if missing := sorted(report["missing_keys"]):
        # transformers fills them in at random, and the scores would be noise.
        raise InputError(
            f"{option} is {name!r}, which has no weights for {', '.join(missing[:4])}. "
            "Name a model that was trained for this scorer and its settings."
        )
    return model.requires_grad_(False).eval().to(place)


def _device(device: str | None, option: str) -> torch.device:
    if device is not None:
        try:
            return torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"Cannot put {option} on {device!r}: {error}. Name another device, such as cpu."
            ) from error
    return own_device()


def own_device() -> torch.device:
    """This rank's accelerator, or else the CPU. Works before the process group is initialised."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator is None:
        return torch.device("cpu")
    rank = int(os.environ.get("LOCAL_RANK", -1))
    return torch.device(accelerator.type, rank % torch.accelerator.device_count()) if rank >= 0 else accelerator


@contextmanager
def unsharded() -> Iterator[None]:
    """Load without the trainer's settings: ZeRO-3 would shard the model, and FSDP would load weights on rank 0 only."""
    with (
        mock.patch.object(deepspeed, "_hf_deepspeed_config_weak_ref", None),
        mock.patch.dict(os.environ, FSDP_CPU_RAM_EFFICIENT_LOADING="false"),
    ):
        yield


@contextmanager
def _naming(name: str, option: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(
            f"{option} is {name!r}, which cannot be loaded. Name a model on the Hugging Face Hub, or a folder that "
            f"holds one. The cause: {error}"
        ) from error
