"""The report of `liftrl audit`."""

from pathlib import Path

from liftrl.eval.display.labels import labelled_by, words
from liftrl.eval.display.numbers import PERCENT, POINTS, SCORE, Row, show, show_interval
from liftrl.eval.report.charts.summary import amplification_chart, lift_chart, lift_key
from liftrl.eval.report.examples import choose_examples
from liftrl.eval.report.page import Finding, Page, Section, figures_table, title_of
from liftrl.eval.report.sections.summary import (
    AMPLIFICATION_INTRO,
    GAP_INTRO,
    LIFT_INTRO,
    behavior_tables,
    calibration_section,
    examples_sections,
    gap_sentences,
    metrics_table,
    silence_sentences,
)
from liftrl.rewards.base.stored_files import AUDIT_FILE, EXAMPLES_FILE, read_stored, read_stored_rows

_MOST_GROUP_DIAGRAMS = 5


def audit_page(directory: Path) -> Page:
    audit = read_stored(directory / AUDIT_FILE)
    baseline, groups = audit.get("baseline"), audit.get("groups") or {}
    facts = [f"{audit['traces']:,} traces of {audit['prompts']:,} prompts", labelled_by(audit)]
    page = Page("audit", title_of(directory), facts, [_finding(audit)], list(audit.get("notes", ())))
    sets = {"Audited traces": audit, **({"Baseline": baseline} if baseline else {})}

    charts = [lift_chart(audit)]
    if baseline:
        charts.insert(0, amplification_chart({"Against the baseline": [audit]}))
    title, intro = ("Amplification against lift", AMPLIFICATION_INTRO) if baseline else ("Lift", LIFT_INTRO)
    tables = [metrics_table("", "", sets), metrics_table(f"By {audit.get('by')}", str(audit.get("by")), groups)]
    if 1 < len(groups) <= _MOST_GROUP_DIAGRAMS:
        sets = groups
    examples = read_stored_rows(directory / EXAMPLES_FILE)
    page.sections = [
        Section(title, intro, charts, behavior_tables(audit, "")),
        *_scorer_sections(audit),
        Section("Overall figures", GAP_INTRO if baseline else "", tables=tables),
        calibration_section(sets),
        *examples_sections(choose_examples(examples), "Traces from the audit"),
    ]
    return page


def _scorer_sections(audit: Row) -> list[Section]:
    if not audit.get("scorers"):
        return []
    columns = {
        "scored_rate": ("Traces scored", PERCENT),
        "mean_score": ("Mean score", SCORE),
        "within_prompt_lift": ("Within-prompt lift", POINTS),
        "lift": ("Pooled lift", POINTS),
        "within_prompt_auroc": ("Within-prompt AUROC", SCORE),
    }

    def rows(summary: Row, prefix: str = "") -> list[tuple[str, Row]]:
        found = (summary.get("scorers") or {}).items()
        return [(f"{prefix}{name}{' (circular)' if one['circular'] else ''}", one) for name, one in found]

    whole = rows(audit) + rows(audit.get("baseline") or {}, "Baseline: ")
    grouped = [row for name, group in (audit.get("groups") or {}).items() for row in rows(group, f"{name}: ")]
    intro = (
        "A scorer's lift is the slope of accuracy on its score, in percentage points for a score of 1 against 0. The "
        "reward weights a scorer by its within-prompt lift. Within-prompt AUROC is how often a right trace scores "
        "above a wrong one of the same prompt, and 0.5 is chance."
    )
    tables = [
        figures_table("", "Scorer", whole, columns, wandb_key="scorers"),
        figures_table(f"By {audit.get('by')}", "Scorer", grouped, columns, folded=True),
    ]
    if steps := [(name, one["steps"]) for name, one in whole if "steps" in one]:
        against = {
            "first_error_found": ("First errors found", PERCENT),
            "auroc": ("Step AUROC", SCORE),
            "length_auroc": ("By length alone", SCORE),
            "lead": ("Lead over length", SCORE),
        }
        tables.append(figures_table("Against the labelled steps", "Scorer", steps, against))
    return [Section("Scorers", intro, tables=tables)]


def _finding(audit: Row) -> Finding:
    key = lift_key(audit)
    kind = "Pooled" if key == "lift" else "Within-prompt"
    trusted = {
        name: one
        for name, one in audit["behaviors"].items()
        if one.get(f"{key}_ci") and key not in one.get("too_few", ())
    }
    ranked = sorted(trusted, key=lambda name: -abs(trusted[name][key]))
    sides = {
        "right": [name for name in ranked if trusted[name][f"{key}_ci"][0] > 0],
        "wrong": [name for name in ranked if trusted[name][f"{key}_ci"][1] < 0],
    }
    claims = [
        f"{_listed([words(name) for name in names])} {'goes' if len(names) == 1 else 'go'} with {side} answers"
        for side, names in sides.items()
        if names
    ]
    headline = (
        f"In these traces, {'; '.join(claims)}."
        if claims
        else "No behaviour clearly goes with right or wrong answers in these traces."
    )
    reasons = [
        f"{kind} lift of {words(name)}: {show(trusted[name][key], POINTS)} points "
        f"(95% interval {show_interval(trusted[name][f'{key}_ci'], POINTS)})."
        for names in sides.values()
        for name in names
    ]
    if claims and key == "lift":
        reasons.append("Pooled lift is confounded by difficulty. Several samples of each prompt would control for it.")
    before = f", against the baseline's {show(audit['baseline']['accuracy'], PERCENT)}" if audit.get("baseline") else ""
    reasons.append(f"Accuracy is {show(audit['accuracy'], PERCENT)}{before}.")
    if (skill := audit.get("brier_skill")) is not None:
        reasons.append(
            f"Brier skill is {show(skill)}, {'above' if skill > 0 else 'no better than'} the best constant confidence."
        )
    return Finding(headline, [*reasons, *silence_sentences(audit), *gap_sentences(audit)])


def _listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
