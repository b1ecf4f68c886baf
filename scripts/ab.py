"""`liftrl ab`: train the arms of an A/B test and compare them, or compare runs that exist."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from liftrl.eval.ab.folder import Plan, make_plan, read_test, refuse_other_work
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.printable import printable
from liftrl.rewards.base.stored_files import AB_FILE, PLAN_FILE

TAKES_OVERRIDES = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Any other --key value sets that for every arm, and is refused if an arm sets it otherwise."
    parser.add_argument("config", nargs="?", metavar="CONFIG", help="a config, a recipe's name, or a test's folder")
    parser.add_argument("--output_dir", metavar="DIR", help="where the runs, ab.json and report.html go")
    parser.add_argument("--seeds", type=int, nargs="+", metavar="N", help="in place of the config's seeds")
    parser.add_argument("--parallel", type=int, metavar="N", help="how many runs train at once")
    parser.add_argument("--launcher", metavar="COMMAND", help="the command that starts each run")
    parser.add_argument("--control", metavar="ARM", help="the arm that the others are compared with")
    parser.add_argument(
        "--runs", action="extend", nargs="+", metavar="ARM=DIR,DIR", help="compare finished runs, and train nothing"
    )


def run(args: argparse.Namespace) -> int:
    if not args.config and not args.runs:
        raise InputError("Give CONFIG, or --runs ARM=DIR1,DIR2 for each arm.")
    if args.runs or _is_test_folder(Path(args.config)):
        return _compare_only(args)

    from liftrl.eval.ab.config import KEYS, load_ab_config

    config = load_ab_config(args.config, args.overrides, **{key: getattr(args, key, None) for key in KEYS})

    from liftrl.eval.ab.runner import run_test, wandb_group

    for note in config.notes:
        _say(f"Note: {note}")
    if len(config.plan.seeds) < 2:
        _say("Warning: one seed cannot give a verdict. Use at least three.")
    failed = run_test(config, _say)
    if failed:
        _say(f"Failed: {', '.join(run.name for run in failed)}. The same command picks them up again.")
    if len(failed) < len(config.runs):
        _compare(config.output_dir, *read_test(config.output_dir))
        if config.reports_to_wandb:
            _log_comparison(config.output_dir, wandb_group(config.output_dir))
    return 1 if failed else 0


def _is_test_folder(path: Path) -> bool:
    """A folder that happens to bear a recipe's name does not hide the recipe."""
    return path.is_dir() and (len(path.parts) != 1 or (path / PLAN_FILE).exists() or any(path.glob("*/seed-*")))


def _compare_only(args: argparse.Namespace) -> int:
    unused = args.overrides[:1] + [f"--{key}" for key in ("seeds", "parallel", "launcher") if getattr(args, key)]
    if unused:
        raise InputError(f"{unused[0]} has no use here: finished runs are compared, and nothing is trained.")
    if args.runs and args.config:
        raise InputError(f"Give either CONFIG ({args.config}) or --runs, not both.")
    if args.runs:
        runs = _named_runs(args.runs)
        plan = make_plan(list(runs), args.control)
        output_dir = Path(args.output_dir or "runs/comparison")
    else:
        plan, runs = read_test(Path(args.config))
        if args.control:
            plan = replace(make_plan(plan.arms, args.control, seeds=plan.seeds), sweep=plan.sweep)
        output_dir = Path(args.output_dir or args.config)
    if args.runs or output_dir.resolve() != Path(args.config).resolve():
        refuse_other_work(output_dir, PLAN_FILE)
    _compare(output_dir, plan, runs)
    return 0


def _named_runs(words: list[str]) -> dict[str, list[Path]]:
    runs: dict[str, list[Path]] = {}
    for word in words:
        arm, _, listed = word.partition("=")
        folders = [Path(folder).expanduser() for folder in listed.split(",") if folder]
        if not arm or not folders:
            raise InputError(f"--runs {word} is not of the form ARM=DIR1,DIR2.")
        if missing := [folder for folder in folders if not folder.is_dir()]:
            raise InputError(f"--runs {word}: {missing[0]} is not a folder.")
        runs.setdefault(arm, []).extend(folders)
    return runs


def _compare(output_dir: Path, plan: Plan, runs: dict[str, list[Path]]) -> None:
    from liftrl.eval.ab.compare import compare_runs
    from liftrl.eval.ab.terminal import ab_text
    from liftrl.eval.report import write_report
    from liftrl.rewards.base.atomic import write_json

    result = compare_runs(runs, plan, output_dir)
    write_json(output_dir / AB_FILE, result)
    report = write_report(output_dir)
    print(f"{ab_text(result)}\n\nNumbers: {output_dir / AB_FILE}\nReport: {report}")


def _log_comparison(output_dir: Path, group: str) -> None:
    from liftrl.eval.report import log_report
    from liftrl.train.wandb_run import ensure_run, finish_run

    if ensure_run(output_dir, name="comparison", group=group, job_type="comparison"):
        log_report(output_dir)
        finish_run()


def _say(message: str) -> None:
    # A message may quote a run's log, whose control codes must not reach the terminal.
    print(printable(message, keep="\n"), file=sys.stderr, flush=True)
