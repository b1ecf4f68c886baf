"""Loading a model with its tokenizer or processor."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.fingerprint.record import read_fingerprint
from liftrl.rewards.records import Tags
from liftrl.train.sampling import trained
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.trained import ADAPTER_CONFIG

_TINY_PARAMETERS = 5_000_000


def load_processing_class(name_or_path: str | Path, settings: Mapping[str, Any] | None = None, **options: Any) -> Any:
    """A vision-language model's processor, or a text model's tokenizer. No weights are loaded.

    `settings` are a config's `processor_kwargs`, and `options` say how to reach the model.
    """
    pictures = hasattr(trained.load_config(name_or_path, options), "vision_config")
    return _load_processing_class(name_or_path, pictures, settings or {}, options)


def end_of_turn_ids(processing_class: Any) -> list[int]:
    """The token with which the chat template ends a reply. TRL stops there, though a base model's config does not."""
    from trl.chat_template_utils import get_chat_template_end_of_turn_token_id

    chats = getattr(processing_class, "chat_template", None)
    token = get_chat_template_end_of_turn_token_id(processing_class) if chats else None
    return [] if token is None else [token]


def load_codec(
    model: str,
    base_model: str | None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    processor_kwargs: Mapping[str, Any] | None = None,
    tags: Tags | None = None,
    **hub_options: Any,
) -> Codec:
    """A saved model's tokenizer or processor, its chat template and its end tokens. No weights are loaded."""
    from transformers import GenerationConfig

    folder, source = Path(model), weights_source(model, base_model)
    processing_class = _saved_processing_class(model, base_model, processor_kwargs, hub_options)
    stops = None
    if fingerprint := read_fingerprint(folder):
        stops = fingerprint.eos_ids
    else:
        with suppress(OSError):  # Not every model has a generation config.
            stops = GenerationConfig.from_pretrained(source, revision=hub_options.get("revision", "main")).eos_token_id
    ends = [stops] if isinstance(stops, int) else stops or []
    return Codec(processing_class, chat_template_kwargs, [*ends, *end_of_turn_ids(processing_class)], tags)


def saved_config(model: str | Path, base_model: str | Path | None, **hub_options: Any) -> Any:
    """The config that `load_model` gives a model. No weights are loaded."""
    fingerprint = read_fingerprint(model) if (Path(model) / ADAPTER_CONFIG).exists() else None
    return trained.trained_config(weights_source(model, base_model), fingerprint, hub_options)


def load_model(
    name_or_path: str | Path,
    base_model: str | Path | None = None,
    *,
    device: Any = None,
    start_of: Path | None = None,
    **options: Any,
) -> tuple[Any, Any]:
    """A hub model, a folder or a LoRA adapter's folder, with its tokenizer or processor.

    A folder that has a fingerprint gives the model that was trained, or an error. `base_model` overrides the base that
    an adapter names, and `device` this rank's accelerator. `options` go to `from_pretrained`. `start_of` is a
    checkpoint that was trained from `base_model`: if that is the model to load, it is set up as it was in training.
    """
    import torch

    from liftrl.rewards.scorers.loading import own_device

    folder, device = Path(name_or_path), torch.device(device) if device else own_device()
    hub_options: dict[str, Any] = {key: options[key] for key in ("revision", "trust_remote_code") if key in options}
    processing_class = _saved_processing_class(name_or_path, base_model, None, hub_options)
    if (folder / ADAPTER_CONFIG).exists():
        base = trained.load_base(weights_source(folder, base_model), read_fingerprint(folder), device, **options)
        model = trained.with_adapter(base, folder)
    elif start_of and str(name_or_path) == str(base_model) and (fingerprint := read_fingerprint(start_of)):
        if (start_of / ADAPTER_CONFIG).exists():  # The base can only be verified with the adapter loaded.
            load_model(start_of, base_model, device=device, **options)
        model = trained.load_base(str(name_or_path), fingerprint, device, **options)
    else:
        model = trained.load_whole(str(name_or_path), device, **options)
    suit_threads(model)
    return model.eval(), processing_class


def suit_threads(model: Any) -> None:
    """Use one thread for a tiny model, unless OMP_NUM_THREADS is set. More threads only add overhead and contention."""
    import torch

    tiny = model.device.type == "cpu" and sum(parameter.numel() for parameter in model.parameters()) < _TINY_PARAMETERS
    if tiny and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)


def weights_source(model: str | Path, base_model: str | Path | None) -> str:
    """The model that has the config: this one, or an adapter's base."""
    if not (adapter := Path(model) / ADAPTER_CONFIG).exists():
        return str(model)
    if not (base := base_model or json.loads(adapter.read_bytes()).get("base_model_name_or_path")):
        raise InputError(f"{model} is an adapter that names no base model. Name it with --base_model.")
    return str(base)


def _saved_processing_class(
    model: str | Path, base_model: str | Path | None, settings: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> Any:
    """The folder's own tokenizer or processor, since a run may add tokens or change the EOS. Else the base model's."""
    folder, source, fingerprint = Path(model), weights_source(model, base_model), read_fingerprint(model)
    config = trained.load_config(source, options)
    pictures = "vision_config" in fingerprint.config if fingerprint else hasattr(config, "vision_config")
    lender = str(base_model or source)
    has_tokenizer = not folder.is_dir() or any(folder.glob("tokenizer*"))
    has_all = has_tokenizer and not (pictures and folder.is_dir() and not any(folder.glob("*processor_config.json")))
    loaded = _load_processing_class(model if has_all else lender, pictures, settings or {}, options)
    if has_tokenizer and not has_all:  # A vision model that was trained on text, with a tokenizer alone.
        loaded.tokenizer = _load_processing_class(model, False, {}, options)
    if (template := folder / "chat_template.jinja").exists():
        loaded.chat_template = template.read_text(encoding="utf-8")
    return loaded


def _load_processing_class(
    name_or_path: str | Path, pictures: bool, settings: Mapping[str, Any], options: Mapping[str, Any]
) -> Any:
    from transformers import AutoProcessor, AutoTokenizer

    if settings and not pictures:
        raise InputError(f"processor_kwargs is for images, and {name_or_path} is a text-only model. Remove it.")
    # The settings may come from an untrusted run folder.
    if "trust_remote_code" in settings:
        raise InputError("processor_kwargs cannot hold trust_remote_code. Give it as a key or flag of its own.")
    try:
        loader = AutoProcessor if pictures else AutoTokenizer
        loaded = loader.from_pretrained(str(name_or_path), **{**settings, "padding_side": "left", **options})
    except ImportError as error:
        raise InputError(
            f"{name_or_path} needs a package that is not installed. For images, install liftrl's `vision` extra.\n"
            + str(error).strip()
        ) from error
    tokenizer = getattr(loaded, "tokenizer", loaded)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return loaded
