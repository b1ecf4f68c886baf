"""An A/B test's config: one base, named arms that override it, and seeds. All of it is checked before any run."""

import difflib
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from liftrl.eval.ab.folder import Plan, began_in, make_plan, run_directory
from liftrl.eval.ab.shared import flattened, listed, unshared_settings
from liftrl.eval.ab.sweep import SweepPoint, sweep_notes, swept_arms
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.migrations import migrate_arm
from liftrl.rewards.base.plugins import loaded_plugins
from liftrl.train.config.files import merge, parse_overrides, read_yaml, recipes
from liftrl.train.config.load import load_config, prompts_per_batch

KEYS = ("base", "arms", "sweep", "control", "compare", "seeds", "launcher", "parallel", "output_dir")
PLACEHOLDERS = ("config", "python", "arm", "seed", "slot")

_STRICT_FROM = 3  # The format from which arms and flags are checked as they are today.
_TRL_COMPLETION_LENGTH = 512
_SET_FOR_EACH_RUN = ("seed", "output_dir", "run_name")


@dataclass(frozen=True)
class PlannedRun:
    """One arm at one seed. Its config and log lie beside its folder, which belongs to `liftrl train`."""

    arm: str
    seed: int
    directory: Path
    values: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{self.arm}/seed-{self.seed}"

    @property
    def config_file(self) -> Path:
        return self.directory.with_suffix(".yaml")

    @property
    def log_file(self) -> Path:
        return self.directory.with_suffix(".log")


@dataclass(frozen=True)
class AbConfig:
    plan: Plan
    runs: tuple[PlannedRun, ...]  # Seed by seed, so that a test stopped early has every arm.
    output_dir: Path
    launcher: tuple[str, ...] = ()
    parallel: int = 1
    notes: tuple[str, ...] = ()  # What to tell the user before any run starts.
    plugins: tuple[str, ...] = ()  # For every run. An arm's own are in its config, and reach no other arm.

    @property
    def reports_to_wandb(self) -> bool:
        targets = self.runs[0].values.get("report_to", "wandb")
        return bool({"wandb", "all"} & set([targets] if isinstance(targets, str) else targets or ()))

    def command(self, run: PlannedRun, slot: int = 0) -> list[str]:
        """The launcher, then `liftrl train`. A launcher that places `{config}` itself is the whole command."""
        words = list(self.launcher)
        if not any("{config}" in word for word in words):
            # -P keeps the user's own files in the working directory from shadowing any import.
            words += ["{python}", "-P", "-m", "liftrl.scripts", "train", "{config}"]
        values = dict(zip(PLACEHOLDERS, (run.config_file, sys.executable, run.arm, run.seed, slot), strict=True))
        filled = [re.sub(r"\{(\w+)\}", lambda match: str(values[match[1]]), word) for word in words]
        return filled + [word for plugin in self.plugins for word in ("--plugin", plugin)]


def load_ab_config(source: str | Path, overrides: Sequence[str] = (), **settings: Any) -> AbConfig:
    """Read a file or a recipe. `overrides` (`--key value` words) reach every arm; `settings` replace top-level keys."""
    given = {**read_yaml(source), **{key: value for key, value in settings.items() if value is not None}}
    try:
        return _build(given, Path(source), parse_overrides(overrides))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _build(given: dict[str, Any], source: Path, overrides: dict[str, Any]) -> AbConfig:
    if not given.keys() & {"arms", "sweep", "base"}:
        raise InputError(
            "this is not an A/B config: it needs `base`, and `arms` or `sweep`. Name it as the `base` of one."
        )
    for key in given:
        if key not in KEYS:
            near = difflib.get_close_matches(str(key), KEYS, n=1)
            hint = f"Did you mean `{near[0]}`?" if near else "A training setting goes in the base or in an arm."
            raise InputError(f"unknown key `{key}`. {hint}")
    for key in ("seed", "run_name"):
        if key in overrides:
            raise InputError(f"--{key} is set for each run by the test. Choose the seeds with --seeds.")
    arms, points = given.get("arms"), dict[str, SweepPoint]()
    if given.get("sweep") is not None:
        arms, points = swept_arms(given["sweep"], None if arms is None else _arms(arms))
    arms = _arms(arms)
    plan = make_plan(list(arms), given.get("control"), given.get("compare"), _seeds(given.get("seeds", [0, 1, 2])))
    base = merge(_base(given.get("base"), source.parent), overrides)
    output_dir = Path(str(given.get("output_dir") or Path("runs") / source.stem)).expanduser()
    launcher, parallel = _launcher(given.get("launcher")), given.get("parallel", 1)
    if type(parallel) is not int or parallel < 1:
        raise InputError(f"`parallel` is {parallel!r}. Give the number of runs to train at once, 1 or more.")

    version, of_recipe = began_in(output_dir), isinstance(given["base"], str) and Path(given["base"]).stem in recipes()
    of_recipe = of_recipe and _base(given["base"], source.parent) == read_yaml(Path(given["base"]).stem)
    base = _with_one_warmup(base, arms) if version >= _STRICT_FROM else base
    runs, plugins = {}, tuple(loaded_plugins())  # Checking the arms loads their plugins too.
    for seed in plan.seeds:
        for arm, changes in arms.items():
            directory = run_directory(output_dir.resolve(), arm, seed)
            own = {"seed": seed, "output_dir": str(directory), "run_name": f"{arm}-seed-{seed}"}
            values = merge(merge(base, _with_plugins_beside(changes, source.parent)), own)
            if version < _STRICT_FROM:
                values = migrate_arm(values, (overrides, changes), of_recipe, version)
            try:
                config = load_config(values)
                if not launcher:  # Only the run itself knows how many processes a launcher starts.
                    prompts_per_batch(config.grpo, processes=1)
            except InputError as error:
                raise InputError(f"arm {arm}: {error}") from None
            runs[arm, seed] = PlannedRun(arm, seed, directory, config.values)
    notes = sweep_notes([*overrides, *(key for changes in arms.values() for key in changes)])
    first = {arm: runs[arm, plan.seeds[0]].values for arm in arms}
    for fault, fix in _faults(arms, first, plan.control, overrides):
        if version >= _STRICT_FROM:
            raise InputError(f"{fault}. {fix}")
        notes.append(f"This test goes on as it began, although {fault}.")
    return AbConfig(
        replace(plan, sweep=points, began_in=version),
        tuple(runs.values()),
        output_dir,
        launcher,
        parallel,
        tuple(notes),
        plugins=plugins,
    )


def _faults(
    arms: Mapping[str, Mapping[str, Any]],
    values: Mapping[str, Mapping[str, Any]],
    control: str,
    flags: Mapping[str, Any],
) -> Iterator[tuple[str, str]]:
    """What would make the test another than the user asked for, or its verdict void, each with its fix."""
    for arm, changes in arms.items():
        kept = flattened(merge(flags, changes))
        for key, value in flattened(flags).items():
            if key not in kept or kept[key] != value:
                yield (
                    f"arm {arm} sets `{key}`, and so does --{key}",
                    "Drop the flag, or take the setting out of the arm.",
                )
        if unshared := unshared_settings(values[control], values[arm]):
            fix = (
                "Arms share their start model, data, steps and evaluation, or even equal weights would score "
                "differently. Set it in the base."
            )
            yield f"arms {arm} and {control} differ in {listed(unshared)}", fix


def _with_one_warmup(base: dict[str, Any], arms: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """A warm-up samples up to `max_completion_length` by default. Where arms vary that, it keeps the base's."""
    flat = flattened(base)
    varied = any("max_completion_length" in changes for changes in arms.values())
    if not varied or not flat.get("warmup.steps") or flat.get("warmup.max_tokens"):
        return base
    return merge(base, {"warmup": {"max_tokens": base.get("max_completion_length") or _TRL_COMPLETION_LENGTH}})


def _base(base: Any, folder: Path) -> dict[str, Any]:
    if isinstance(base, Mapping):
        return _with_plugins_beside(base, folder)
    if not isinstance(base, str):
        raise InputError("`base` must be a recipe's name, the path of a training config, or a mapping of settings.")
    beside = folder / Path(base).expanduser()
    path = beside if beside.is_file() else Path(base)
    return _with_plugins_beside(read_yaml(path), path.parent)


def _with_plugins_beside(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A plugin's path may be relative to the file that names it, which a run's own config no longer lies beside."""
    named = values.get("plugins")
    if not isinstance(named, str | list):
        return dict(values)
    paths = [named] if isinstance(named, str) else named
    return {**values, "plugins": [str(folder / path) if (folder / str(path)).is_file() else path for path in paths]}


def _arms(given: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(given, Mapping):
        raise InputError(
            "`arms` must map each arm's name to its overrides, as in `outcome: {reward: {variant: outcome}}`. "
            "Or give a `sweep`."
        )
    arms: dict[str, dict[str, Any]] = {}
    for name, changes in given.items():
        if not isinstance(name, str):
            raise InputError(f"YAML read an arm's name as {name!r}. Put the name in quotes.")
        # A name becomes a folder, perhaps on a file system that ignores case.
        if not re.fullmatch(r"\w[\w+=.-]{0,99}", name) or name.lower().endswith((".json", ".html")):
            raise InputError(f"{name!r} cannot name an arm's folder. Use letters, digits and _ + = . -")
        if name.lower() in map(str.lower, arms):
            raise InputError(f"two arms are named {name} but for case. Rename one.")
        if changes is not None and not isinstance(changes, Mapping):
            raise InputError(f"arm {name} is {changes!r}. Give a mapping of overrides, or {{}} for none.")
        arms[name] = dict(changes or {})
        if taken := [key for key in _SET_FOR_EACH_RUN if key in arms[name]]:
            raise InputError(f"arm {name} sets `{taken[0]}`, which the test sets for each run. Remove it.")
    return arms


def _seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, list) or not seeds or not all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds):
        raise InputError(f"`seeds` is {seeds!r}. List whole numbers from 0 up, such as [0, 1, 2].")
    if len(set(seeds)) < len(seeds):
        raise InputError(f"`seeds` repeats a seed: {seeds}. A repeat is no new evidence; list each once.")
    return seeds


def _launcher(launcher: Any) -> tuple[str, ...]:
    if not isinstance(launcher, str | list | None):
        raise InputError(f"`launcher` is {launcher!r}. Give a command, as a string or a list of words.")
    try:
        words = shlex.split(launcher) if isinstance(launcher, str) else [str(word) for word in launcher or ()]
    except ValueError as error:
        raise InputError(f"`launcher` cannot be split into words: {error}. Check its quotes.") from None
    for name in re.findall(r"\{(\w+)\}", " ".join(words)):
        if name not in PLACEHOLDERS:
            raise InputError(f"`launcher` has an unknown placeholder {{{name}}}. Use: {', '.join(PLACEHOLDERS)}.")
    if words and "{" not in words[0] and shutil.which(words[0]) is None:
        raise InputError(
            f"`launcher` starts with {words[0]}, which is not a program on PATH. It runs without a shell: "
            "set variables with `env NAME=value`."
        )
    return tuple(words)
