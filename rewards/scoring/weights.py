"""Behaviour weights: the paper's lifts, an audit's, or the run's own within-prompt lift."""

import json
import logging
import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import fit, nearest
from liftrl.rewards.base.stored_files import check_version
from liftrl.rewards.scorers.chosen import recipe_of
from liftrl.rewards.scoring.config import RewardConfig
from liftrl.rewards.taxonomy import PAPER_LIFT

logger = logging.getLogger(__name__)
_PRIOR_STRENGTH = 10.0
_MEMORY = 200.0


@dataclass(frozen=True, slots=True)
class OnlineLift:
    """w = clip((10 · prior + Sxy) / (10 + Sxx), 0, 1). Within groups, Sxy = Σ(s − s̄)(y − ȳ) and Sxx = Σ(s − s̄)²."""

    prior: float
    sxy: float = 0.0
    sxx: float = 0.0

    @property
    def weight(self) -> float:
        return _clip(self.prior + (self.sxy - self.prior * self.sxx) / (_PRIOR_STRENGTH + self.sxx))

    def updated(self, groups: Iterable[Sequence[tuple[float, bool]]]) -> "OnlineLift":
        """After a batch, given as each prompt's (s, y) pairs."""
        sxy = sxx = 0.0
        for group in filter(None, groups):
            mean_s, mean_y = fmean(s for s, _ in group), fmean(y for _, y in group)
            sxy += sum((s - mean_s) * (y - mean_y) for s, y in group)
            sxx += sum((s - mean_s) ** 2 for s, _ in group)
        # Decay by new evidence, not by step: a gamed behaviour stops varying, and must not regain its prior.
        decay = math.exp(-sxx / _MEMORY)
        return OnlineLift(self.prior, decay * self.sxy + sxy, decay * self.sxx + sxx)


def starting_weights(config: RewardConfig, fixed: Mapping[str, float], judged: bool = False) -> dict[str, float]:
    """Each paid behaviour's and scorer's weight, from `online` (its prior), `paper`, an audit's file, or a mapping.

    `fixed` are the weights of scorers whose lift cannot be measured. Only a mapping overrides them. `judged` says that
    knowledge alignment is paid by a judge's label, and not by a scorer.
    """
    source, paid, listed = config.weights, config.scored_names, (*config.paid, *config.scorers)
    given = source if isinstance(source, Mapping) else config.priors
    for name in given:
        if name not in listed:
            raise InputError(
                f"reward.{'weights' if given is source else 'priors'} has {name}, which is not in reward.paid or "
                f"reward.scorers. {nearest(name, listed)}"
            )
        if given[name] != _clip(given[name]):
            logger.warning("The weight of %s is kept from 0 to 1. To pay more, raise reward.beta.", name)
    # The paper's lifts were measured on GPT-4o's labels, not on our scores, so online weights start at 0.
    # Self-awareness keeps the paper's lift, because its own cannot be measured.
    lifts = {**PAPER_LIFT, **dict.fromkeys(set(paid) - {"self_awareness"} if source == "online" else (), 0.0)}
    if isinstance(source, str) and source not in ("online", "paper"):
        lifts = _audited_lifts(source, config, [name for name in paid if name not in fixed], judged)
    lifts |= {**fixed, **given}
    for name in paid:
        if name not in lifts:
            raise InputError(f"reward.weights gives no lift for {name}. Give it a weight, or use online weights.")
    return {name: _clip(lifts[name]) for name in paid}


def _audited_lifts(path: str, config: RewardConfig, paid: Sequence[str], judged: bool) -> dict[str, float]:
    """Each scorer's lift from an audit. Uses the label's lift if a label is paid or the scorer was not audited."""
    behaviors, scorers = _read_audit(path)
    entries = {name: (name, given) for name, given in config.scorers.items()}
    if not judged:
        entries["knowledge_alignment"] = config.alignment, config.alignment_options
    lifts = {}
    for name in paid:
        key, given = entries.get(name, (name, None))
        recipe = recipe_of(key, given)
        key = recipe if key not in scorers and isinstance(given, str) else key  # It was audited under its own name.
        row = scorers.get(key, behaviors.get(name, {}))
        fix = f"Audit with --scorer {shlex.quote(recipe)} to measure the score that is paid."
        # Difficulty confounds the pooled lift, so use it only if there is no within-prompt lift.
        lift = row.get("lift") if row.get("within_prompt_lift") is None else row["within_prompt_lift"]
        if name in entries and key not in scorers:
            instead = "is not paid" if lift is None else "is weighted by the lift of its label"
            logger.warning("%s has no lift of the scorer %s, so %s %s. %s", path, key, name, instead, fix)
        elif lift is None:
            logger.warning("%s could not estimate the lift of %s, so it is not paid.", path, name)
        elif not callable(given) and row.get("scorer", recipe) != recipe:
            logger.warning("%s has the lift of %s, but the reward pays %s. %s", path, row["scorer"], recipe, fix)
        lifts[name] = fit(lift or 0.0, float, f"{path}: the lift of {name}")
    return lifts


def _read_audit(path: str) -> tuple[dict[str, dict[str, Any]], dict[str, dict[str, Any]]]:
    """The audit's table of behaviours and its table of scorers."""
    advice = "Give online, paper, or a file written by `liftrl audit --json`."
    try:
        audit = json.loads(Path(path).expanduser().read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"reward.weights: {path} cannot be read ({error}). {advice}") from error
    audit = audit if isinstance(audit, dict) else {}
    check_version(audit, f"reward.weights: {path}")
    tables: dict[str, Any] = {"behaviours": audit.get("behaviors"), "scorers": audit.get("scorers") or {}}
    for kind, table in tables.items():
        if not isinstance(table, dict) or not all(isinstance(row, dict) for row in table.values()):
            raise InputError(f"reward.weights: {path} has no table of {kind}. {advice}")
    return tables["behaviours"], tables["scorers"]


def _clip(value: float) -> float:
    return min(max(value, 0.0), 1.0)
