"""Hashes of all that a saved model's samples depend on, so that a resume never mixes two models."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from liftrl.eval.runs.checkpoints import ADAPTER_CONFIG
from liftrl.eval.runs.saved.model import SavedModel
from liftrl.rewards.base.plugins import loaded_plugins
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.models import weights_source

# These decide only whether vLLM fits in memory, so they may change after a crash.
_ROOM = ("gpu_memory_utilization", "max_num_seqs", "max_num_batched_tokens", "tensor_parallel_size", "enforce_eager")


def identity(model: SavedModel, codec: Codec, vllm_args: Mapping[str, Any] | None) -> dict[str, str]:
    """None of them changes with the folder that the model lies in."""
    from liftrl.rewards.base.fingerprint.measure import measure_tokens

    owner = codec.processing_class
    pictures = owner.image_processor.to_json_string() if codec.takes_images else None
    return {
        "model": model.weights_hash(),
        "chat_template": hash_of(getattr(owner, "chat_template", None)),
        "tokens": hash_of([measure_tokens(owner, codec.chat_template_kwargs), sorted(codec.eos_ids), pictures]),
        "model_config": digest(_config_bytes(model)),
        "vllm_args": hash_of({name: value for name, value in (vllm_args or {}).items() if name not in _ROOM}),
        "plugins": digest(Path(path).read_bytes() for path in loaded_plugins()),
    }


def hash_of(record: object) -> str:
    return digest([msgspec.json.encode(record, order="sorted", enc_hook=repr)])


def digest(parts: Iterable[bytes]) -> str:
    found = hashlib.sha256()
    for part in parts:
        found.update(part)
    return found.hexdigest()[:12]


def _config_bytes(model: SavedModel) -> Iterator[bytes]:
    from transformers.utils import cached_file

    source = weights_source(model.path, model.base)
    config = Path(cached_file(source, "config.json", revision=model.hub_options.get("revision")))
    yield config.read_bytes()
    if not Path(source).is_dir():
        yield config.parent.name.encode()  # The commit, since a hub model's weights are hashed only by its name.
    if model.is_adapter:
        yield (Path(model.path) / ADAPTER_CONFIG).read_bytes()
