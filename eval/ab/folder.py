"""An A/B test's plan, and where its runs lie: `DIR/plan.json` and `DIR/ARM/seed-N/`."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from liftrl.eval.ab.sweep import SweepPoint
from liftrl.rewards.base.atomic import write_json
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import (
    AUDIT_FILE,
    DRIFT_FILE,
    PLAN_FILE,
    RUN_FILE,
    STUDY_FILE,
    read_run,
    read_stored,
)
from liftrl.rewards.records import FORMAT_VERSION

# An arm, and the arm it is measured against.
Pair = tuple[str, str]


@dataclass(frozen=True)
class Plan:
    """Which arms there are and which are compared."""

    arms: tuple[str, ...]
    control: str
    pairs: tuple[Pair, ...]
    seeds: tuple[int, ...] = ()
    sweep: dict[str, SweepPoint] = field(default_factory=dict)  # For each arm that a sweep made.
    began_in: int = FORMAT_VERSION  # The format version at the test's start, whose defaults all its runs keep.


def make_plan(arms: Sequence[str], control: Any = None, compare: Any = None, seeds: Sequence[int] = ()) -> Plan:
    """Each arm is compared with the control. `compare` adds "all" other pairs, or a list of [arm, against]."""
    if len(arms) < 2:
        raise InputError(f"An A/B test needs at least two arms (found: {', '.join(arms) or 'none'}).")

    def known(name: Any, key: str) -> str:
        if str(name) not in arms:
            raise InputError(f"`{key}` names {name!r}, which is not an arm. The arms are: {', '.join(arms)}.")
        return str(name)

    control = arms[0] if control is None else known(control, "control")
    others = [arm for arm in arms if arm != control]
    listed = [] if compare is None else compare
    if listed == "all":
        listed = [(later, earlier) for earlier, later in itertools.combinations([control, *others], 2)]
    if not isinstance(listed, list) or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in listed):
        raise InputError(f"`compare` is {compare!r}. Write `all`, or pairs such as [[{others[0]}, {control}]].")
    pairs: dict[frozenset[str], Pair] = {}
    for given in [*listed, *((arm, control) for arm in others)]:
        arm, against = (known(name, "compare") for name in given)
        if arm == against:
            raise InputError(f"`compare` sets {arm} against itself. Name two different arms.")
        pairs.setdefault(frozenset((arm, against)), (arm, against))
    return Plan(tuple(arms), control, tuple(pairs.values()), tuple(seeds))


def run_directory(directory: Path, arm: str, seed: int) -> Path:
    return directory / arm / f"seed-{seed}"


def is_finished(run: Path) -> bool:
    try:
        return read_run(run).get("status") == "finished"
    except (OSError, InputError):
        return False  # `liftrl train` is the one to say what is wrong with it.


def refuse_other_work(directory: Path, *also: str) -> None:
    """A folder has one report, so a test cannot share it with a run, an audit or a study."""
    if directory.is_file():
        raise InputError(f"{directory} is a file. Give --output_dir a folder.")
    for name in (RUN_FILE, DRIFT_FILE, AUDIT_FILE, STUDY_FILE, *also):
        if (directory / name).exists():
            raise InputError(f"{directory} holds other work ({name}), which is left as it is. Give a new --output_dir.")


def began_in(directory: Path) -> int:
    """The format version with which the test in this folder began. Today's if there is none."""
    stored = read_stored(directory / PLAN_FILE) if (directory / PLAN_FILE).is_file() else {}
    return int(stored.get("began_in") or stored.get("format_version") or FORMAT_VERSION)


def write_plan(directory: Path, plan: Plan) -> None:
    write_json(directory / PLAN_FILE, {"format_version": FORMAT_VERSION, **asdict(plan)})


def read_test(directory: Path) -> tuple[Plan, dict[str, list[Path]]]:
    """A test's plan and each arm's run folders. Without a plan, any ARM/seed-N folders make one."""
    if (directory / PLAN_FILE).exists():
        stored = read_stored(directory / PLAN_FILE)
        plan = make_plan(stored.get("arms", []), stored.get("control"), stored.get("pairs"), stored.get("seeds", []))
        plan = replace(plan, sweep={arm: SweepPoint(**point) for arm, point in stored.get("sweep", {}).items()})
        return plan, {arm: [run_directory(directory, arm, seed) for seed in plan.seeds] for arm in plan.arms}
    runs: dict[str, list[Path]] = {}
    for path in sorted(directory.glob("*/seed-*")):
        if path.is_dir() and re.fullmatch(r"seed-\d+", path.name):
            runs.setdefault(path.parent.name, []).append(path)
    if not runs:
        raise InputError(f"{directory} holds no ARM/seed-N folders. Name the runs with --runs ARM=DIR1,DIR2.")
    return make_plan(list(runs)), runs
