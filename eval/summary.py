"""Every statistic of one set of traces, alone or against a baseline: what an audit and a drift evaluation report."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from liftrl.eval import calibration
from liftrl.eval.bootstrap import aurc_draws, calibration_draws
from liftrl.eval.gap import LiftReference, Reference, amplification, gap_draws, has_clear_lift, reference_lifts
from liftrl.eval.lift import (
    length_controlled_lift,
    pooled_lift,
    prevalence,
    recovery_rate,
    score_lift,
    within_prompt_lift,
)
from liftrl.eval.stats.correction import corrected_change, correction_of
from liftrl.eval.stats.failed_labels import count_failed, filled, trusted
from liftrl.eval.stats.intervals import Estimate, rate
from liftrl.eval.stats.resample import block_resample, percentile_interval, tail_share
from liftrl.eval.stats.table import Floats, Indices, ScorerInfo, TraceTable
from liftrl.eval.step_quality import StepQuality
from liftrl.rewards.records import FORMAT_VERSION
from liftrl.rewards.taxonomy import BEHAVIORS, UNSEEN_BY_RULES


@dataclass(frozen=True, slots=True)
class BehaviorSummary:
    """One behaviour's figures. The last four need a baseline."""

    counts: dict[str, int]
    prevalence: Estimate
    lift: Estimate
    within_prompt_lift: Estimate
    length_controlled_lift: Estimate
    recovery_rate: Estimate  # Among traces with a failure that show the behaviour,
    recovery_rate_without: Estimate  # and among those that do not.
    baseline_prevalence: Estimate = field(default_factory=Estimate)
    amplification: Estimate = field(default_factory=Estimate)
    amplification_ratio: Estimate = field(default_factory=Estimate)
    reference_lift: float | None = None  # Its L in the gap; None if it is not part of the gap.
    # For each figure above that better labels corrected, what the first labeller alone gives.
    uncorrected: dict[str, Estimate] = field(default_factory=dict)

    def with_corrected(self, figures: Mapping[str, Any]) -> "BehaviorSummary":
        uncorrected = {**self.uncorrected, **{name: getattr(self, name) for name in figures}}
        return replace(self, **figures, uncorrected=uncorrected)

    def to_json(self) -> dict[str, Any]:
        plain = {key: value for name, one in self.uncorrected.items() for key, value in one.to_json(name).items()}
        return {
            **_estimates_json(self),
            "reference_lift": self.reference_lift,
            "counts": dict(self.counts),
            "corrected": list(self.uncorrected),
            **({"uncorrected": plain} if plain else {}),
        }


@dataclass(frozen=True, slots=True)
class ScorerSummary:
    """One scorer's figures. Its lifts are slopes of the verdict on the score."""

    scorer: str  # Its name and options, as `--scorer` takes them.
    circular: bool  # It sees the gold answer, so its lift says nothing of the reasoning.
    scored_rate: Estimate
    mean_score: Estimate
    lift: Estimate
    within_prompt_lift: Estimate
    within_prompt_auroc: Estimate
    steps: StepQuality | None = None  # Where an audit's rows have labelled steps.

    def to_json(self) -> dict[str, Any]:
        steps = {"steps": self.steps.to_json()} if self.steps else {}
        return {"scorer": self.scorer, "circular": self.circular, **_estimates_json(self), **steps}


@dataclass(frozen=True, slots=True)
class Summary:
    """In JSON, an estimate `x` becomes the keys `x` and `x_ci`, and is listed in `too_few` if it has few cases."""

    traces: int
    prompts: int
    labeller: str
    counts: dict[str, int]
    accuracy: Estimate
    failure_rate: Estimate
    recovery_rate: Estimate
    missed_unanswerable_rate: Estimate
    false_abstention_rate: Estimate
    confidence_rate: Estimate
    mean_confidence: float | None
    confidence_std: float | None
    mean_length: float | None
    brier: Estimate
    brier_all: Estimate
    brier_skill: Estimate
    ece: Estimate
    confidence_auroc: Estimate
    within_prompt_auroc: Estimate
    reliability: list[calibration.ReliabilityBin]
    gap: Estimate
    gap_reference: str | None  # within_prompt, pooled or paper; None without a baseline.
    behaviors: dict[str, BehaviorSummary]
    failures: dict[str, Estimate]
    failures_found: dict[str, int] = field(default_factory=dict)
    scorers: dict[str, ScorerSummary] = field(default_factory=dict)
    risk_coverage: list[calibration.CoveragePoint] = field(default_factory=list)
    aurc: Estimate = field(default_factory=Estimate)
    lift_reference: str | None = None  # evidence, baseline or paper; None without a baseline.
    clear_lifts: list[str] | None = None  # The gap's behaviours with a clear lift. None if it measures no lifts.
    corrected_by: str | None = None  # The better labeller, if it corrected any figure.

    @property
    def gap_corrected(self) -> list[str]:
        """The behaviours whose amplification in the gap is corrected. The others' is the first labeller's."""
        in_gap = {name: one for name, one in self.behaviors.items() if one.reference_lift is not None}
        return [name for name, one in in_gap.items() if "amplification" in one.uncorrected]

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "labeller": self.labeller,
            "corrected_by": self.corrected_by,
            "traces": self.traces,
            "prompts": self.prompts,
            "counts": dict(self.counts),
            **_estimates_json(self),
            "lift_reference": self.lift_reference,
            "gap_reference": self.gap_reference,
            "clear_lifts": self.clear_lifts,
            "gap_corrected": self.gap_corrected,
            "mean_confidence": self.mean_confidence,
            "confidence_std": self.confidence_std,
            "mean_length": self.mean_length,
            "reliability": list(map(_point_json, self.reliability)),
            "risk_coverage": list(map(_point_json, self.risk_coverage)),
            "behaviors": {name: behavior.to_json() for name, behavior in self.behaviors.items()},
            "failures": {
                name: {**estimate.to_json("prevalence"), "found": self.failures_found.get(name)}
                for name, estimate in self.failures.items()
            },
            **({"scorers": {name: one.to_json() for name, one in self.scorers.items()}} if self.scorers else {}),
        }


def _point_json(point: calibration.ReliabilityBin | calibration.CoveragePoint) -> dict[str, Any]:
    return {**asdict(point), "accuracy_ci": point.accuracy_ci and list(point.accuracy_ci)}


def _estimates_json(record: Summary | BehaviorSummary | ScorerSummary) -> dict[str, Any]:
    found = {name: value for name in record.__slots__ if isinstance(value := getattr(record, name), Estimate)}
    stored = {key: value for name, estimate in found.items() for key, value in estimate.to_json(name).items()}
    return {**stored, "too_few": [name for name, one in found.items() if one.value is not None and one.too_few]}


def summarize(
    sample: TraceTable,
    baseline: TraceTable | None = None,
    *,
    lift_reference: LiftReference = "evidence",
    seed: int = 0,
    draws: int = 1000,
) -> Summary:
    """All statistics of `sample`. Amplification and the gap need a baseline; give a table as its own to get 0.

    The two tables may share all, some or none of their prompts. No global random state is used.
    """
    sample, baseline = trusted(sample), None if baseline is None else trusted(baseline)
    summary = _summarize(sample, baseline, lift_reference, seed, draws)
    for tables in _worst_cases(sample, baseline, summary):
        summary = _widened(summary, _summarize(*tables, lift_reference, seed, draws))
    return summary


def _worst_cases(
    sample: TraceTable, baseline: TraceTable | None, summary: Summary
) -> Iterator[tuple[TraceTable, TraceTable | None]]:
    """Both tables, with the labels that failed filled in so as to move shares, lifts and the gap furthest."""
    if not count_failed(sample) and (baseline is None or not count_failed(baseline)):
        return
    lifts = {name: one.reference_lift for name, one in summary.behaviors.items() if one.reference_lift is not None}
    high = {name for name, lift in lifts.items() if lift * len(lifts) > sum(lifts.values())}
    useful, idle, right, wrong = (
        lambda name, _: float(name in high),
        lambda name, _: float(name not in high),
        lambda _, table: table.correct,
        lambda _, table: 1 - table.correct,
    )
    cases: list[tuple[Callable[..., Any], Callable[..., Any]]]
    cases = [(useful, idle), (idle, useful), (right, right), (wrong, wrong)]
    for now, before in cases:
        if baseline is None:
            yield filled(sample, now), None
        else:
            yield filled(sample, now), filled(baseline, now if sample.same_as(baseline) else before)


def _widened(record: Any, other: Any) -> Any:
    """A summary, or a part of one, with each interval stretched to hold the other's too."""
    if isinstance(record, Estimate) and record.ci and other.ci:
        return replace(record, ci=(min(record.ci[0], other.ci[0]), max(record.ci[1], other.ci[1])))
    if isinstance(record, dict):
        return {name: _widened(one, other.get(name, one)) for name, one in record.items()}
    if isinstance(record, Summary | BehaviorSummary):
        return replace(record, **{key: _widened(getattr(record, key), getattr(other, key)) for key in record.__slots__})
    return record


def _summarize(
    sample: TraceTable, baseline: TraceTable | None, lift_reference: LiftReference, seed: int, draws: int
) -> Summary:
    prompt_N, correct_N, confidence_N = sample.prompt, sample.correct, sample.confidence
    failed_N = sample.failed()
    names = {
        *sample.behaviors,
        *sample.better,
        *([*baseline.behaviors, *baseline.better] if baseline is not None else ()),
    }
    ordered = [name for name in BEHAVIORS if name in names] + sorted(names - set(BEHAVIORS))
    behaviors = {name: _corrected(_behavior(sample, name), sample, name, seed, draws) for name in ordered}
    gap_estimate, reference, clear = Estimate(), None, None
    if baseline is not None:
        reference = reference_lifts(sample, baseline, lift_reference)
        behaviors, gap_estimate = _compare(behaviors, sample, baseline, reference, seed, draws)
        if measured := {"evidence": (sample, baseline), "baseline": (baseline,)}.get(lift_reference):
            clear = [
                name for name in reference.lifts if any(has_clear_lift(one, name, seed, draws) for one in measured)
            ]

    unseen = UNSEEN_BY_RULES if "rules" in sample.labellers else ()
    checked_N = failed_N.copy()
    for name, labels_N in sample.failures.items():
        if name != "lucky_guess":  # No wrong answer is one, whether or not anything was checked.
            checked_N |= labels_N == 0
    stated_N = confidence_N[~np.isnan(confidence_N)]
    lengths_N = sample.length[~np.isnan(sample.length)]
    unanswerable_N = sample.unanswerable == 1
    answerable_N = ~unanswerable_N & unanswerable_N.any()
    states_N = sample.states_confidence()
    worst_N = calibration.worst_case_errors(confidence_N, correct_N, states_N)
    brier_skill, ece, auroc = _calibration(sample, seed, draws)
    return Summary(
        traces=len(sample),
        prompts=len(sample.problem_ids),
        labeller="+".join(sample.labellers),
        counts={
            "correct": int(np.sum(correct_N == 1)),
            "wrong": int(np.sum(correct_N == 0)),
            "no_verdict": int(np.isnan(correct_N).sum()),
            "with_confidence": len(stated_N),
            "without_confidence": int(np.sum(states_N == 0)),
            "with_failure": int(np.sum(failed_N & ~np.isnan(correct_N))),
            "recovered": int(np.sum(failed_N & (correct_N == 1))),
            "unanswerable": int(unanswerable_N.sum()),
            "failed_labels": count_failed(sample),
        },
        accuracy=rate(correct_N, prompt_N).estimate,
        failure_rate=prevalence(np.where(checked_N, failed_N, np.nan), prompt_N),
        recovery_rate=recovery_rate(failed_N, correct_N, prompt_N),
        missed_unanswerable_rate=rate(1 - sample.abstains[unanswerable_N], prompt_N[unanswerable_N]).estimate,
        false_abstention_rate=rate(sample.abstains[answerable_N], prompt_N[answerable_N]).estimate,
        confidence_rate=prevalence(states_N, prompt_N),
        mean_confidence=float(stated_N.mean()) if len(stated_N) else None,
        confidence_std=float(stated_N.std()) if len(stated_N) > 1 else None,
        mean_length=float(lengths_N.mean()) if len(lengths_N) else None,
        brier=rate((confidence_N - correct_N) ** 2, prompt_N, binary=False).estimate,
        brier_all=rate(worst_N, prompt_N, binary=False).estimate if len(stated_N) else Estimate(),
        brier_skill=brier_skill,
        ece=ece,
        confidence_auroc=auroc,
        within_prompt_auroc=calibration.within_prompt_auroc(confidence_N, correct_N, prompt_N),
        reliability=calibration.reliability_bins(confidence_N, correct_N, prompt_N),
        gap=gap_estimate,
        gap_reference=reference.kind if reference else None,
        lift_reference=reference.source if reference else None,
        clear_lifts=clear,
        behaviors=behaviors,
        failures={
            name: Estimate() if name in unseen else prevalence(sample.failures[name], prompt_N)
            for name in sorted(sample.failures)
        },
        failures_found={name: int(np.sum(labels_N == 1)) for name, labels_N in sample.failures.items()},
        scorers={info.name: _scorer(sample, info) for info in sample.scorers},
        risk_coverage=calibration.risk_coverage(confidence_N, sample.correct_if_read(), prompt_N),
        aurc=_aurc(confidence_N, sample.correct_if_read(), prompt_N, seed, draws),
        corrected_by="+".join(sample.better_labellers) if any(one.uncorrected for one in behaviors.values()) else None,
    )


def _scorer(table: TraceTable, info: ScorerInfo) -> ScorerSummary:
    score_N, correct_N, prompt_N = table.scores[info.name], table.correct, table.prompt
    return ScorerSummary(
        scorer=info.scorer,
        circular=info.circular,
        scored_rate=prevalence((~np.isnan(score_N)).astype(float), prompt_N),
        mean_score=rate(score_N, prompt_N, binary=False).estimate,
        lift=score_lift(score_N, correct_N, prompt_N, pooled=True),
        within_prompt_lift=score_lift(score_N, correct_N, prompt_N),
        within_prompt_auroc=calibration.within_prompt_auroc(score_N, correct_N, prompt_N),
    )


def _behavior(table: TraceTable, name: str) -> BehaviorSummary:
    labels_N, correct_N, prompt_N, failed_N = table.behavior(name), table.correct, table.prompt, table.failed()
    present_N, absent_N = labels_N == 1, labels_N == 0
    return BehaviorSummary(
        counts={
            "present": int(present_N.sum()),
            "absent": int(absent_N.sum()),
            "undecided": int(np.isnan(labels_N).sum()),
            "present_correct": int(np.sum(present_N & (correct_N == 1))),
            "present_wrong": int(np.sum(present_N & (correct_N == 0))),
            "absent_correct": int(np.sum(absent_N & (correct_N == 1))),
            "absent_wrong": int(np.sum(absent_N & (correct_N == 0))),
        },
        prevalence=prevalence(labels_N, prompt_N),
        lift=pooled_lift(labels_N, correct_N, prompt_N),
        within_prompt_lift=within_prompt_lift(labels_N, correct_N, prompt_N),
        length_controlled_lift=length_controlled_lift(labels_N, correct_N, table.length, prompt_N),
        recovery_rate=recovery_rate(failed_N & present_N, correct_N, prompt_N),
        recovery_rate_without=recovery_rate(failed_N & absent_N, correct_N, prompt_N),
    )


def _corrected(behavior: BehaviorSummary, table: TraceTable, name: str, seed: int, draws: int) -> BehaviorSummary:
    if name not in table.better:
        return behavior
    behavior = replace(behavior, counts={**behavior.counts, "judged": int(np.sum(~np.isnan(table.better[name])))})
    correction = correction_of(table, name)
    return behavior.with_corrected(correction.estimates(seed, draws)) if correction else behavior


def _calibration(table: TraceTable, seed: int, draws: int) -> tuple[Estimate, Estimate, Estimate]:
    """Brier skill, ECE and AUROC."""
    known = ~np.isnan(table.confidence + table.correct)
    c_N, y_N = table.confidence[known], table.correct[known]
    ece = calibration.ece(c_N, y_N)
    if ece is None:
        return Estimate(), Estimate(), Estimate()
    used, prompt_N = np.unique(table.prompt[known], return_inverse=True)
    resample, block_P = block_resample(len(used), seed, draws)
    drawn = calibration_draws(resample, c_N, y_N, block_P[prompt_N])
    rarer = min(len(np.unique(prompt_N[y_N == outcome])) for outcome in (0, 1))

    def estimate(value: float | None, draws_D: Floats) -> Estimate:
        return Estimate(value, percentile_interval(value, draws_D, len(used)), rarer)

    interval = percentile_interval(ece, np.abs(drawn.bin_errors).sum(axis=1), len(used))
    if interval is not None:
        # Noise only adds to ECE, so its draws lie too high to give a lower limit. By the triangle inequality, the
        # true ECE is no further below the estimate than the bins' errors are from theirs.
        errors_B = np.bincount(calibration.confidence_bin(c_N), c_N - y_N, minlength=calibration.BINS) / len(c_N)
        noise = np.quantile(np.abs(drawn.bin_errors - errors_B).sum(axis=1), 1 - 2 * tail_share(len(used)))
        interval = max(0.0, ece - float(noise)), interval[1]
    return (
        estimate(calibration.brier_skill(c_N, y_N), drawn.brier_skill),
        Estimate(ece, interval, len(used)),
        estimate(calibration.auroc(c_N, y_N), drawn.confidence_auroc),
    )


def _aurc(confidence_N: Floats, correct_N: Floats, prompt_N: Indices, seed: int, draws: int) -> Estimate:
    area = calibration.aurc(confidence_N, correct_N)
    if area is None:
        return Estimate()
    graded = ~np.isnan(correct_N)
    used, prompt_N = np.unique(prompt_N[graded], return_inverse=True)
    resample, block_P = block_resample(len(used), seed, draws)
    area_D = aurc_draws(resample, confidence_N[graded], correct_N[graded], block_P[prompt_N])
    return Estimate(area, percentile_interval(area, area_D, len(used)), len(used))


def _compare(
    behaviors: Mapping[str, BehaviorSummary],
    sample: TraceTable,
    baseline: TraceTable,
    reference: Reference,
    seed: int,
    draws: int,
) -> tuple[dict[str, BehaviorSummary], Estimate]:
    """The behaviours with their amplification, and the gap."""
    problem_ids = sorted({*sample.problem_ids, *baseline.problem_ids})
    prompt_N, prompt_M = sample.positions(problem_ids), baseline.positions(problem_ids)
    unchanged = sample.same_as(baseline)
    prompts = min(len(sample.problem_ids), len(baseline.problem_ids))
    resample, block_P = block_resample(max(1, len(problem_ids)), seed, draws)
    compared = {}
    for name, behavior in behaviors.items():
        changes = amplification(sample.behavior(name), prompt_N, baseline.behavior(name), prompt_M)
        if unchanged:
            changes = _exact(changes[0]), _exact(changes[1])
        compared[name] = replace(
            behavior,
            baseline_prevalence=prevalence(baseline.behavior(name), baseline.prompt),
            amplification=changes[0],
            amplification_ratio=changes[1],
            reference_lift=reference.lifts.get(name),
        )
        # A corrected share less an uncorrected one would pass the labellers' difference off as a change.
        if (now := correction_of(sample, name)) and (before := correction_of(baseline, name)):
            figures = corrected_change(now, block_P[prompt_N], before, block_P[prompt_M], resample)
            if unchanged:
                figures = {key: one if key == "baseline_prevalence" else _exact(one) for key, one in figures.items()}
            compared[name] = compared[name].with_corrected(figures)
            prompts = min(prompts, now.prompts, before.prompts) if name in reference.lifts else prompts
    if unchanged and prompts:
        return compared, Estimate(0.0, (0.0, 0.0), prompts)
    if len(reference.lifts) < 2:
        return compared, Estimate()
    amplification_B = np.array([compared[name].amplification.value for name in reference.lifts], dtype=float)
    value = float(reference.gap(np.array(list(reference.lifts.values())), amplification_B))
    if np.isnan(value):
        return compared, Estimate()
    gap_D = gap_draws(resample, sample, block_P[prompt_N], baseline, block_P[prompt_M], reference)
    return compared, Estimate(value, percentile_interval(value, gap_D, prompts), prompts)


def _exact(estimate: Estimate) -> Estimate:
    return estimate if estimate.value is None else replace(estimate, ci=(estimate.value, estimate.value))
