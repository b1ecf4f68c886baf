"""An export's weights, with any adapter merged in, and its generation config."""

import logging
from pathlib import Path
from typing import Any

import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from safetensors import SafetensorError
from transformers import GenerationConfig

from liftrl.eval.export.draft_head import keep_draft_head
from liftrl.eval.runs.saved.from_run import run_config
from liftrl.eval.runs.saved.model import SavedModel
from liftrl.eval.runs.saved.profile import Profile
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.fingerprint.compare import logits_differ
from liftrl.rewards.base.fingerprint.measure import measure_logits, probe_tokens, sample_weights
from liftrl.rewards.base.fingerprint.record import read_fingerprint
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.models import weights_source
from liftrl.train.sampling.trained import load_base, load_config, load_whole, with_adapter

logger = logging.getLogger(__name__)
_CPU = torch.device("cpu")  # A GPU that is training is left alone.
_MOST_ROUNDED_AWAY = 0.05  # Of the change that an adapter makes to a weight.
_SAMPLED_WEIGHTS = 4096
# transformers refuses to save these beside greedy decoding.
_ONLY_IN_SAMPLING = ("temperature", "top_k", "top_p", "min_p", "typical_p", "top_h", "epsilon_cutoff", "eta_cutoff")


def save_weights(saved: SavedModel, profile: Profile, codec: Codec, dtype: str | None, folder: Path) -> list[str]:
    """Returns what the model card must say of them."""
    notes: list[str] = []
    if saved.is_adapter:
        model, notes = _merged(saved, codec, dtype)
    else:
        model = load_whole(saved.path, _CPU, dtype=dtype or "auto", **saved.hub_options)
        if (fingerprint := read_fingerprint(saved.path)) and dtype not in (None, "float32", fingerprint.dtype):
            note = f"The weights were trained in {fingerprint.dtype} and rounded to {dtype}, which loses small changes"
            logger.warning("%s, so the export may answer otherwise than the run. Leave --dtype out to keep them.", note)
            notes.append(f"{note}, so the model may answer otherwise than the one evaluated.")
    model.config.get_text_config().use_cache = True  # The trainer turns it off.
    model.generation_config = _sampling_of_run(profile, codec)
    try:
        model.save_pretrained(folder)
        keep_draft_head(saved.base, model.config, folder, saved.hub_options.get("revision"))
    except SafetensorError as error:
        raise InputError(f"The weights cannot be written ({error}). Make room, or give another folder.") from None
    return notes


def _merged(saved: SavedModel, codec: Codec, dtype: str | None) -> tuple[Any, list[str]]:
    """Merged in float32, then rounded to `dtype`, or else to the trained one if that keeps the adapter's changes."""
    fingerprint, source = read_fingerprint(saved.path), weights_source(saved.path, saved.base)
    trained_in = fingerprint.dtype if fingerprint else run_config(saved.run).get("dtype") or "float32"  # As in TRL.
    if trained_in == "auto":
        trained_in = str(load_config(source, saved.hub_options).dtype or "float32").removeprefix("torch.")
    base = load_base(source, fingerprint, _CPU, dtype=trained_in, **saved.hub_options)
    if getattr(base, "is_quantized", False):
        raise InputError(f"{source} is quantized in a way that cannot take a merge. Use the adapter as it is.")
    before = sample_weights(base, _SAMPLED_WEIGHTS)
    adapted = with_adapter(base, Path(saved.path))
    if adapted.active_peft_config.is_prompt_learning:
        raise InputError(f"{saved.path} is a learned prompt, which cannot be merged into weights. Train with LoRA.")
    # A fingerprint from half precision is too coarse to show a faulty merge.
    unmerged = measure_logits(adapted, *probe_tokens(codec.tokenizer, base.config), _CPU)
    _untie(adapted.get_base_model())
    model = adapted.merge_and_unload()
    if why := logits_differ(unmerged, model):
        raise InputError(f"{saved.path} is not exported, because once it is merged, {why}. Use the adapter as it is.")

    wanted = dtype or trained_in
    lost = _rounded_away(before, sample_weights(model, _SAMPLED_WEIGHTS), getattr(torch, wanted))
    if lost <= _MOST_ROUNDED_AWAY:
        return model.to(getattr(torch, wanted)), []
    if dtype is None:
        return model, [
            f"The weights are in float32, because {wanted} would round away part of what training changed. Load "
            "them in float32 too: on a GPU, vLLM needs `--dtype float32` for that."
        ]
    note = f"Rounding the weights to {dtype} lost up to {lost:.0%} of what training changed in a layer"
    logger.warning("%s, so the export may answer otherwise than the run. --dtype float32 keeps them.", note)
    return model.to(getattr(torch, dtype)), [f"{note}, so the model may answer otherwise than the one evaluated."]


def _rounded_away(before: dict[str, torch.Tensor], after: dict[str, torch.Tensor], dtype: Any) -> float:
    """The rounding error as a share of the adapter's change, up to 1, in the weight where that is largest."""
    shares = [0.0]
    for name, merged in after.items():
        if name in before and (error := (merged.to(dtype) - merged).norm()):
            shares.append(float((error / (merged - before[name]).norm()).clamp(max=1)))
    return max(shares)


def _untie(model: Any) -> None:
    """Merged into embeddings that share their weights with the head, a change to one would reach both."""
    layers = model.get_input_embeddings(), model.get_output_embeddings()
    adapted = any(isinstance(module, BaseTunerLayer) for layer in layers for module in layer.modules())
    if adapted or layers[0].weight is not layers[1].weight:
        if isinstance(head := layers[1], BaseTunerLayer):
            head = head.get_base_layer()
        if isinstance(head, torch.nn.Linear):
            head.weight = torch.nn.Parameter(head.weight.detach().clone())
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False


def _sampling_of_run(profile: Profile, codec: Codec) -> Any:
    """A base model's own filters, or transformers' limit of 20 tokens, would not give the run's confidences."""
    samples = profile.temperature > 0
    settings = {"temperature": profile.temperature, "top_k": 0, "top_p": 1.0, "repetition_penalty": 1.0}
    settings |= {name: value for name, value in profile.filters.items() if hasattr(GenerationConfig(), name)}
    settings.pop("stop_strings", None)  # With them, `generate` raises unless it is given a tokenizer.
    return GenerationConfig(
        do_sample=samples,
        **{name: value for name, value in settings.items() if samples or name not in _ONLY_IN_SAMPLING},
        max_new_tokens=profile.max_tokens,
        bos_token_id=codec.tokenizer.bos_token_id,
        eos_token_id=codec.eos_ids,
        pad_token_id=codec.pad_id,
        use_cache=True,
    )
