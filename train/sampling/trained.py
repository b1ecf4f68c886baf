"""Loading a saved model as it was trained, and raising if it does not match its fingerprint."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.fingerprint.record import FINGERPRINT_FILE, Fingerprint, read_fingerprint

logger = logging.getLogger(__name__)
ADAPTER_CONFIG = "adapter_config.json"
_TOKEN_KEYS = ("bos_token_id", "eos_token_id", "pad_token_id")
# Config keys not restored from a fingerprint: they control loading, and a run folder may be untrusted. The vocabulary
# size and token ids are set after loading.
_NOT_RESTORED = (
    *("architectures", "auto_map", "dtype", "model_type", "quantization_config", "transformers_version", "use_cache"),
    *("vocab_size", *_TOKEN_KEYS),
)
# The tolerance for an SVD that is repeated on another device, where rounding differs.
_SVD_SLACK = 0.01
_RIGHT_BASE = (
    "If the base model was changed in memory before training, as by merging an SFT adapter, save it with "
    "save_pretrained and name that folder with --base_model. If it has changed on the hub, give --model_revision."
)


def load_config(name_or_path: str | Path, options: Mapping[str, Any]) -> Any:
    from transformers import AutoConfig

    try:
        return AutoConfig.from_pretrained(str(name_or_path), **options)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The model {name_or_path} cannot be loaded. Give a folder that holds a model, or a hub id that this "
            f"machine can reach. ({str(error).strip().splitlines()[0]})"
        ) from error


def trained_config(source: str, fingerprint: Fingerprint | None, options: Mapping[str, Any]) -> Any:
    """A base model's config, with what training overrode, such as its RoPE scaling."""
    config = _as_trained_class(load_config(source, options), fingerprint)
    for part, key, value in list(_overrides(config, fingerprint.config)) if fingerprint else ():
        setattr(part, key, value)
    return config


def load_whole(name: str, device: Any, **options: Any) -> Any:
    """Load a full model, as opposed to an adapter."""
    from liftrl.rewards.base.fingerprint.compare import model_differs

    options.setdefault("dtype", "float32" if device.type == "cpu" else "auto")
    model = _load(name, load_config(name, _hub(options)), device, options)
    # Skip the fingerprint check if the caller quantizes the model, since that changes the weights.
    fingerprint = read_fingerprint(name) if options.get("quantization_config") is None else None
    if fingerprint and (why := model_differs(fingerprint, model)):
        raise InputError(
            f"{name} is not the model that was trained: {why}. Restore its weights and config.json. If you changed "
            f"them on purpose, remove {FINGERPRINT_FILE} there."
        )
    return model


def load_base(source: str, fingerprint: Fingerprint | None, device: Any, **options: Any) -> Any:
    """An adapter's base, with the config, the rounding, the quantization and the vocabulary that it had in training.

    On a CPU it is then held in float32, and not quantized. Its values stay those that training saw.
    """
    config, on_cpu = trained_config(source, fingerprint, _hub(options)), device.type == "cpu"
    if fingerprint and (on_cpu or fingerprint.dtype != "float32"):
        options.setdefault("dtype", fingerprint.dtype)
    options.setdefault("dtype", "float32" if on_cpu else "auto")
    if (quantized := _bitsandbytes(fingerprint)) and not getattr(config, "quantization_config", None):
        from transformers import BitsAndBytesConfig

        options.setdefault("quantization_config", BitsAndBytesConfig.from_dict(quantized))
    model = _load(source, config, device, options)
    if on_cpu and getattr(model, "quantization_method", None) == "bitsandbytes":
        model.dequantize()
    if on_cpu and not getattr(model, "is_quantized", False):
        model.float()
    if fingerprint:
        text, trained = model.config.get_text_config(), fingerprint.config.get("text_config") or fingerprint.config
        if (size := trained.get("vocab_size", text.vocab_size)) != text.vocab_size:
            model.resize_token_embeddings(size, mean_resizing=False)  # The adapter's file has the new rows.
        text.update({key: trained[key] for key in _TOKEN_KEYS if key in trained})
        model.generation_config.eos_token_id = fingerprint.eos_ids
    return model


def with_adapter(base: Any, folder: Path) -> Any:
    """The adapter in `folder` on a model from `load_base`."""
    import torch
    from peft import PeftConfig, PeftModel

    from liftrl.rewards.base.fingerprint.compare import model_differs, weights_differ

    fingerprint, config = read_fingerprint(folder), PeftConfig.from_pretrained(str(folder))
    if fingerprint and len(fingerprint.adapters) > 1:
        raise InputError(
            f"{folder} was trained with several adapters active ({', '.join(fingerprint.adapters)}), and only one "
            f"can be loaded. Merge the others into the base, name it with --base_model, and remove {FINGERPRINT_FILE}."
        )
    start = getattr(config, "init_lora_weights", None)
    # PiSSA and similar methods subtract the initial adapter from the base weights, and PEFT repeats that on loading.
    changes_base = isinstance(start, str) and start != "gaussian"
    if changes_base and start.startswith(("pissa", "olora", "corda")) and fingerprint:  # type: ignore[union-attr]
        config.init_lora_weights = start if weights_differ(fingerprint.weights, base) else True
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(fingerprint.seed if fingerprint else 0)  # As TRL seeds a random start.
        try:
            model = PeftModel.from_pretrained(base, str(folder), config=config, torch_device=str(base.device))
        except (RuntimeError, ValueError) as error:
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"{folder} does not fit {base.name_or_path} ({cause}). {_RIGHT_BASE}") from error
    if fingerprint and (why := model_differs(fingerprint, model, _SVD_SLACK * changes_base)):
        fix = (
            f"init_lora_weights={start!r} changed the base model in a way that cannot be repeated here. Build the "
            "trainer as before, call trainer.model.unload().save_pretrained(FOLDER), and give --base_model FOLDER."
        )
        raise InputError(
            f"{folder} on {base.name_or_path} is not the model that was trained: {why}. "
            + (f"{fix} " if changes_base else "")
            + _RIGHT_BASE
        )
    return model


def require_servable(checkpoint: Path | None, source: str, **options: Any) -> None:
    """Refuse an adapter that vLLM, which loads the base in `source` as it is, would turn into another model."""
    fingerprint = read_fingerprint(checkpoint) if checkpoint and (checkpoint / ADAPTER_CONFIG).exists() else None
    if fingerprint is None:
        return
    import torch

    from liftrl.rewards.base.fingerprint.compare import weights_differ

    config = _as_trained_class(load_config(source, options), fingerprint)
    trained = fingerprint.config.get("text_config") or fingerprint.config
    keys = [key for _, key, _ in _overrides(config, fingerprint.config)]
    keys += ["vocab_size"] * (trained.get("vocab_size") != config.get_text_config().vocab_size)
    keys += ["quantization"] * bool(_bitsandbytes(fingerprint) and not getattr(config, "quantization_config", None))
    why = f"training changed its {', '.join(keys)}" if keys else None
    if not why and not getattr(config, "quantization_config", None):
        base = _load(source, config, torch.device("cpu"), {**options, "dtype": "auto"})
        why = weights_differ(fingerprint.weights, base)
    if why:
        raise InputError(
            f"vLLM would put {checkpoint} on {source}, which is not the base that it was trained on: {why}. Use "
            "--backend transformers, or give vLLM the folder that `liftrl export` writes."
        )


def _load(source: str, config: Any, device: Any, options: dict[str, Any]) -> Any:
    from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

    from liftrl.rewards.scorers.loading import unsharded

    if options.get("quantization_config") is not None or getattr(config, "quantization_config", None):
        options = {**options, "device_map": {"": device}}  # Quantized weights cannot move afterwards.
    loader = AutoModelForImageTextToText if hasattr(config, "vision_config") else AutoModelForCausalLM
    with unsharded():
        model = loader.from_pretrained(source, config=config, **options)
    return model if "device_map" in options else model.to(device)


def _as_trained_class(config: Any, fingerprint: Fingerprint | None) -> Any:
    """Some vision models can be trained as their text model alone."""
    text = config.get_text_config()
    return text if fingerprint and fingerprint.config.get("model_type") == text.model_type else config


def _overrides(config: Any, trained: Mapping[str, Any]) -> Iterator[tuple[Any, str, Any]]:
    """Yield (config or sub-config, key, trained value) for each key that had a different value in training."""
    from liftrl.rewards.base.fingerprint.measure import config_json

    if trained.get("model_type") != config.model_type:
        return
    for key, value in config_json(config).items():
        if key in config.sub_configs and value and isinstance(trained.get(key), dict):
            yield from _overrides(getattr(config, key), trained[key])
        elif trained.get(key, value) != value and key not in _NOT_RESTORED and not key.startswith("_"):
            yield config, key, trained[key]


def _bitsandbytes(fingerprint: Fingerprint | None) -> dict[str, Any]:
    """The settings with which training quantized the base, if it did."""
    settings = (fingerprint.config.get("quantization_config") if fingerprint else None) or {}
    own = {key: value for key, value in settings.items() if key.startswith(("load_in_", "bnb_", "llm_int8_"))}
    return own if settings.get("quant_method") == "bitsandbytes" else {}


def _hub(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: options[key] for key in ("revision", "trust_remote_code") if key in options}
