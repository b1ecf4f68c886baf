"""What keeps finished runs from a verdict: a difference in anything but the setting that is being tested."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy import special

from liftrl.eval.ab.runs import EvaluatedRun
from liftrl.eval.ab.shared import DATA, DRIFT, INHERITED, LABELLER, ORDER, listed, model_identity, unshared_settings
from liftrl.eval.runs.checkpoints import find_base_model
from liftrl.eval.stats.resample import divide
from liftrl.eval.stats.table import Floats
from liftrl.train.config.files import changed_keys

# Of drift_settings.json. These change no accuracy or calibration, or only how precisely those are measured.
_HARMLESS = ("problems", "seed", "samples", "backend", "labeller", "judge_sample", "lift_reference")
_ONLY_WHEN_TRACKED = ("base_model", "chat_template_kwargs", "filters")
# Arms that start alike are taken for unlike this rarely.
_FALSE_ALARM = 1e-4


def obstacle(one: Sequence[EvaluatedRun], other: Sequence[EvaluatedRun]) -> str | None:
    """Why two arms' runs cannot be compared, if they cannot."""
    for first, second in combinations([*one, *other], 2):
        if found := ", ".join(_differences(first, second)):
            return f"{first.directory} and {second.directory} differ in {found}."
    if one and other and (figure := _unlike_at_the_start(one, other)):
        return (
            f"{one[0].directory} and {other[0].directory} are of arms that differ in {figure} before any training, so "
            "their start models or their evaluations differ."
        )
    return None


def _differences(first: EvaluatedRun, second: EvaluatedRun) -> Iterator[str]:
    if first.last_step != second.last_step:
        yield f"their training: they end at different steps ({first.last_step} and {second.last_step})"
    recorded = all(map(_settings_are_recorded, (first, second)))
    tracked = all("backend" in run.settings for run in (first, second))
    for key in changed_keys(first.settings, second.settings):
        known = key in first.settings and key in second.settings
        if key not in _HARMLESS and (known or (tracked if key in _ONLY_WHEN_TRACKED else recorded)):
            yield f"their evaluation's {key}"
    prints = [(first.record.get(key), second.record.get(key)) for key in ("problems", "columns")]
    if any(all(pair) and pair[0] != pair[1] for pair in prints):
        yield "their training data (the problems, their answers or their order)"
    if first.config and second.config:
        # What was recorded outranks the config: the same data may lie at two paths, and `track` has its own settings.
        settled = {ORDER, LABELLER, *[DATA] * all(prints[0]), *[DRIFT] * recorded}
        unshared = {
            key: kind
            for key, kind in unshared_settings(first.config, second.config).items()
            if kind not in settled and not (recorded and key in INHERITED and kind.startswith(DRIFT))
        }
        if unshared:
            yield listed(unshared)
    else:
        models = [find_base_model(run.directory) for run in (first, second)]
        if len({model_identity(model) for model in models if model}) > 1:
            yield f"their start model ({models[0]} and {models[1]})"


def _settings_are_recorded(run: EvaluatedRun) -> bool:
    return "max_tokens" in run.settings


def _unlike_at_the_start(one: Sequence[EvaluatedRun], other: Sequence[EvaluatedRun]) -> str | None:
    """A figure in which the arms differ at step 0 beyond chance, by a paired t test over prompts.

    It finds what no stored setting shows, such as a script's own `top_k`, or a model's folder that was written anew.
    """
    if not all(run.drift[0]["step"] == 0 and _settings_are_recorded(run) for run in (*one, *other)):
        return None
    for figure, column in (("accuracy", "correct"), ("stated confidence", "confidence"), ("length", "length")):
        difference_P = _prompt_means(one, column) - _prompt_means(other, column)
        difference_P = difference_P[~np.isnan(difference_P)]
        if (prompts := len(difference_P)) >= 10:
            margin = -special.stdtrit(prompts - 1, _FALSE_ALARM / 2) * difference_P.std(ddof=1) / np.sqrt(prompts)
            if abs(difference_P.mean()) > margin + 1e-9:
                return figure
    return None


def _prompt_means(runs: Sequence[EvaluatedRun], column: str) -> Floats:
    values_N = np.concatenate([getattr(run.first, column) for run in runs])
    prompt_N = np.concatenate([run.first.prompt for run in runs])
    sums_P, counts_P = (
        np.bincount(prompt_N, each_N).astype(float) for each_N in (np.nan_to_num(values_N), ~np.isnan(values_N))
    )
    return divide(sums_P, counts_P)
