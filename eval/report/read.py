"""Finding out what a folder holds, and making its page."""

from pathlib import Path

from liftrl.eval.report.credit import choose_groups
from liftrl.eval.report.page import Finding, Page, Section, title_of
from liftrl.eval.report.pages.ab import ab_page
from liftrl.eval.report.pages.audit import audit_page
from liftrl.eval.report.pages.run import run_page
from liftrl.eval.report.sections.credit import credit_section
from liftrl.eval.report.sections.insight import insight_section
from liftrl.eval.report.sections.probe import probe_finding, probe_section
from liftrl.eval.report.sections.study import study_finding, study_section
from liftrl.eval.runs.files import read_drift, stored_sets, track_folders
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import (
    AB_FILE,
    AUDIT_FILE,
    DRIFT_FILE,
    INSIGHT_FILE,
    PLAN_FILE,
    PROBE_FILE,
    PROBE_FOLDER,
    STUDY_FILE,
    STUDY_FOLDER,
    TRACK_FOLDER,
    read_stored,
)
from liftrl.rewards.scoring.health import stored_warnings
from liftrl.train.run.checkpoints import last_whole_checkpoint, read_trainer_state


def read_page(directory: Path) -> Page:
    if not directory.is_dir():
        raise InputError(f"{directory} is not a folder. Give the folder of a run, an audit, a study or an A/B test.")
    try:
        return _read(directory)
    except KeyError as missing:
        raise InputError(
            f"A file in {directory} has no {missing} key, which liftrl would have written. Restore the file."
        ) from missing


def _read(directory: Path) -> Page:
    if (directory / AB_FILE).exists():
        return ab_page(directory)
    evaluations = {"during training": directory} | {
        f"temperature {temperature:g}": folder for temperature, folder in track_folders(directory).items()
    }
    sets: dict[str | None, dict[str, Path]] = {}
    for when, parent in evaluations.items():
        for name, folder in stored_sets(parent).items():
            if read_drift(folder):
                sets.setdefault(name, {})[when] = folder
    if sets:
        page = run_page(directory, sets)
    elif (directory / AUDIT_FILE).exists():
        page = audit_page(directory)
    else:
        page = Page("study", title_of(directory))

    extras: list[Section] = []
    if path := _find(directory, TRACK_FOLDER, INSIGHT_FILE):
        extras.append(insight_section(read_stored(path)))
    if path := _find(directory, STUDY_FOLDER, STUDY_FILE):
        study = read_stored(path)
        page.findings.append(study_finding(study))
        page.warnings += study["warnings"]
        extras.append(study_section(study))
    if path := _find(directory, PROBE_FOLDER, PROBE_FILE):
        probes = read_stored(path)
        page.findings.append(probe_finding(probes))
        extras.append(probe_section(probes))
    trained = directory.resolve().parent if directory.resolve().name == TRACK_FOLDER else directory
    groups, damaged = choose_groups(trained)
    page.warnings += [*_reward_warnings(trained), *damaged]
    if groups:
        extras.append(credit_section(groups))
        if not page.findings:
            advice = "Evaluate its checkpoints with `liftrl track`, or train with a DriftCallback."
            page.kind, page.findings = "training run", [Finding("This run has no held-out evaluation.", [advice])]
    page.sections = sorted([*page.sections, *extras], key=lambda section: bool(section.examples))
    if page.sections:
        return page
    if (directory / PLAN_FILE).exists():
        raise InputError(
            f"The A/B test in {directory} has no result yet. Compare its runs with `liftrl ab {directory}`."
        )
    raise InputError(
        f"{directory} holds no {DRIFT_FILE}, {AUDIT_FILE}, {STUDY_FILE}, {PROBE_FILE} or {AB_FILE}. "
        "For a run made without liftrl, evaluate its checkpoints first with `liftrl track`."
    )


def _reward_warnings(run: Path) -> list[str]:
    last = last_whole_checkpoint(run)
    return stored_warnings(read_trainer_state(last)) if last else []


def _find(directory: Path, subfolder: str, name: str) -> Path | None:
    return next((path for path in (directory / name, directory / subfolder / name) if path.exists()), None)
