"""Carrying a multi-token prediction head over from the start model. transformers neither loads nor saves it."""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save_file
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME, cached_file

from liftrl.rewards.base.atomic import write_json

logger = logging.getLogger(__name__)
_FILE = "draft-head.safetensors"
_HEAD = re.compile(r"(?:^|[._])(?:mtp|nextn|medusa|draft)(?:[._]|$)")
_LAYER = re.compile(r"^(?:model\.)?(?:language_model\.)?layers\.(\d+)\.")


def keep_draft_head(start: str | None, config: Any, folder: Path, revision: str | None) -> None:
    """Add the head's weights, unchanged, to the export in `folder`. Servers use them for speculative decoding."""
    text = config.get_text_config()
    declared = any(value and _HEAD.search(key) for part in (config, text) for key, value in part.to_dict().items())
    if not declared and not (start and Path(start).is_dir()):
        return

    def in_head(name: str) -> bool:
        # Some models keep it as one more layer.
        extra_layer = declared and (layer := _LAYER.match(name)) and int(layer[1]) >= text.num_hidden_layers
        return bool(_HEAD.search(name) or extra_layer)

    try:
        if start is None:
            raise FileNotFoundError
        exported, source = _files(str(folder), None), _files(start, revision)
        head = {}
        for name in filter(in_head, source.keys() - exported.keys()):
            with safe_open(cached_file(start, source[name], revision=revision), "pt") as file:
                head[name] = file.get_tensor(name)
    except (OSError, ValueError):
        if declared:
            logger.warning(
                "The start model is unknown or unreadable, so the export lacks its multi-token prediction head, "
                "which is used for speculative decoding. Name that model with --base_model."
            )
        return
    if not head:
        return
    save_file(head, folder / _FILE, metadata={"format": "pt"})
    if (single := folder / SAFE_WEIGHTS_NAME).exists():  # Beside a file of that name, transformers reads no index.
        exported = dict.fromkeys(exported, single.rename(folder / "model-00001-of-00001.safetensors").name)
    size = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
    index = {"metadata": {"total_size": size}, "weight_map": {**exported, **dict.fromkeys(sorted(head), _FILE)}}
    write_json(folder / SAFE_WEIGHTS_INDEX_NAME, index)


def _files(model: str, revision: str | None) -> Mapping[str, str]:
    """The file that holds each weight."""
    try:
        index = cached_file(model, SAFE_WEIGHTS_INDEX_NAME, revision=revision)
    except OSError:  # The weights are in one file.
        index = None
    if index:
        return dict(json.loads(Path(index).read_bytes())["weight_map"])
    if (single := cached_file(model, SAFE_WEIGHTS_NAME, revision=revision)) is None:
        raise FileNotFoundError(SAFE_WEIGHTS_NAME)
    with safe_open(single, "pt") as file:
        return dict.fromkeys(file.keys(), SAFE_WEIGHTS_NAME)
