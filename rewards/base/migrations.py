"""Stored runs keep the settings that they began with, though a default has changed since."""

from collections.abc import Mapping
from typing import Any

KEPT_DEFAULTS = "kept_defaults"  # In run.json: the old defaults that a run goes on with, by section and key.

# The format that changed a default, the section and key, and the old default. Any further value is one that a recipe
# of that time spelled out and today's leaves to the default.
_CHANGED_DEFAULTS = (
    (3, "reconsider", "mode", ("entropy", "auto")),
    (3, "drift", "lift_reference", ("baseline",)),
)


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


def with_defaults(config: Mapping[str, Any], defaults: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """A config in which these defaults fill what it leaves open."""
    filled = dict(config)
    for section, settings in defaults.items():
        if isinstance(given := config.get(section) or {}, Mapping):
            filled[section] = {**settings, **given}
    return filled
