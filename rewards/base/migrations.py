"""Reading what earlier releases stored. A stored run keeps the settings that it began with, though defaults change.

A figure that an older file lacks needs no migration: its readers treat it as not measured.
"""

import base64
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

KEPT_DEFAULTS = "kept_defaults"  # In run.json: the old defaults that a run goes on with, by section and key.

# The format that changed a default, the section and key, and the old default. Any further value is one that a recipe
# of that time spelled out and today's leaves to the default.
_CHANGED_DEFAULTS = (
    (3, "reconsider", "mode", ("entropy", "auto")),
    (3, "drift", "lift_reference", ("baseline",)),
)
_FIXED_GATE_KEYS = ("quantile", "upper_quantile", "threshold", "upper_threshold")  # As format 2 had them.


def migrate_run(record: Mapping[str, Any]) -> dict[str, Any]:
    """A run's record, with the old defaults spelled out in its config and listed under `KEPT_DEFAULTS`."""
    config, version = record.get("config"), record.get("format_version")
    if not isinstance(config, Mapping) or not version:
        return dict(record)
    kept = dict(record.get(KEPT_DEFAULTS) or {})
    for changed_in, section, key, values in _CHANGED_DEFAULTS:
        if version < changed_in and (value := (config.get(section) or {}).get(key, values[0])) in values:
            kept[section] = {**kept.get(section, {}), key: value}
    return {**record, "config": with_defaults(config, kept), KEPT_DEFAULTS: kept} if kept else dict(record)


def migrate_credit(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's credit rules. Format 1 stored none, and format 2 gave the confidence loss a fixed weight."""
    return {"confidence_rule": "sampled", "step_credit": False, "balanced": False, **stored}


def migrate_gate(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's gate, or nothing in a new run. Before format 3 no mode was stored, and the default was fixed."""
    return {"mode": "entropy", **stored} if stored else {}


def migrate_learned(stored: Mapping[str, Any]) -> dict[str, Any]:
    """What a checkpoint's reward has learned. Before format 3, online weights started at the paper's lifts."""
    return {"paper_priors": True, **stored} if stored else {}


def unpack_drift(stored: Mapping[str, Any]) -> tuple[Any, Any] | None:
    """The evaluations and the baseline's traces, which format 1 packed into the trainer's state. Else None."""
    if "baseline" not in stored:
        return None
    rows, baseline = (orjson.loads(zlib.decompress(base64.b64decode(stored[key]))) for key in ("rows", "baseline"))
    return rows, baseline


def is_stale_reply(entry: Mapping[str, Any], base_url: str) -> bool:
    """Before format 3, a self-hosted judge's cached reply may have had a repetition penalty or a truncated prompt."""
    return bool(entry["format_version"] < 3 and not base_url.startswith("https:"))


def migrate_arm(
    config: Mapping[str, Any], layers: Sequence[Mapping[str, Any]], of_recipe: bool, version: int
) -> dict[str, Any]:
    """A run's config in an A/B test that began before format 3, whose later runs must be like its first.

    Recipes then spelled out `mode: auto`, and a layer (the flags or the arm) that placed the gate made that `entropy`.
    """
    gate = config.get("reconsider") or {}
    mode = gate.get("mode") or ("auto" if of_recipe else "entropy")
    for layer in (layer.get("reconsider") or {} for layer in layers):
        placed = mode == "auto" and any(layer.get(key) is not None for key in _FIXED_GATE_KEYS)
        mode = layer.get("mode") or ("entropy" if placed else mode)
    record = {"format_version": version, "config": {**config, "reconsider": {**gate, "mode": mode}}}
    return dict(migrate_run(record)["config"])


def with_defaults(config: Mapping[str, Any], defaults: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """A config in which these defaults fill what it leaves open."""
    filled = dict(config)
    for section, settings in defaults.items():
        if isinstance(given := config.get(section) or {}, Mapping):
            filled[section] = {**settings, **given}
    return filled
