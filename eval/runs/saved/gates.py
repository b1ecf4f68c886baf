"""The gate that a run ended with, or that a study recommends, as fixed ranges of entropy."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from liftrl.eval.runs.saved.profile import SecondLook
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import build_section
from liftrl.rewards.base.stored_files import STUDY_FILE, STUDY_TRACES_FILE, read_stored, read_stored_rows
from liftrl.train.reconsider.config import ReconsiderConfig
from liftrl.train.reconsider.gate import open_ranges
from liftrl.train.reconsider.styles import CUES

logger = logging.getLogger(__name__)
# These modes measure a second pass against something else, and are not ways of answering.
_CONTROLS = ("off", "random", "resample")


def run_gate(config: Mapping[str, Any], trainer_state: Mapping[str, Any]) -> SecondLook | None:
    """`config` is the run's, and `trainer_state` a checkpoint's. None if the run had no gate, or it was closed."""
    settings = build_section(ReconsiderConfig, "reconsider", config.get("reconsider") or {})
    if settings.mode in _CONTROLS:
        return None
    state = (trainer_state.get("stateful_callbacks") or {}).get("liftrl.reconsider") or {}
    look = _fixed(settings, state, config.get("temperature") or 1.0)
    if look is None and not state:
        logger.warning("The run has no checkpoint to say where its gate stood, so the gate cannot be used.")
    return look


def study_gate(folder: Path) -> SecondLook | None:
    """None if the study in `folder` recommends no gate."""
    for name in (STUDY_FILE, STUDY_TRACES_FILE):
        if not (folder / name).is_file():
            raise InputError(f"{folder} has no {name}. Give the folder that `liftrl study` wrote.")
    try:
        study = read_stored(folder / STUDY_FILE)
        if (recommended := study["recommendation"]["config"]) is None:
            return None
        entropies = [row["entropy"] for row in read_stored_rows(folder / STUDY_TRACES_FILE)]
        settings = build_section(ReconsiderConfig, "reconsider", recommended["reconsider"])
        temperature = study["sampling"]["temperature"]
    except (KeyError, TypeError) as error:
        raise InputError(f"The study in {folder} is damaged ({error!r}). Run `liftrl study` again.") from None
    return _fixed(replace(settings, buffer_size=len(entropies)), {"buffer": entropies}, temperature)


def _fixed(config: ReconsiderConfig, state: Mapping[str, Any], temperature: float) -> SecondLook | None:
    # JSON has no infinities. An entropy is never negative, so −1 is no lower bound.
    ranges = [(max(low, -1.0), None if high == math.inf else high) for low, high in open_ranges(config, state)]
    cues = [CUES.get(cue, cue) for cue in config.cues]
    look = SecondLook(ranges, float(temperature), config.entropy_over, cues, config.style, config.max_tokens)
    return look if ranges else None
