"""What a reader should know before trusting an audit's figures."""

from collections.abc import Iterator

from liftrl.eval.summary import Summary
from liftrl.rewards.rules import RuleLabeller


def summary_notes(summary: Summary) -> Iterator[str]:
    stated, silent = summary.counts["with_confidence"], summary.counts["without_confidence"]
    if stated and silent:
        yield (
            f"{silent:,} of {stated + silent:,} traces state no confidence. Brier, Brier skill, ECE "
            "and both AUROCs leave them out; brier_all counts each as the worst score, 1."
        )
    if summary.counts["unanswerable"] and summary.missed_unanswerable_rate.value is None:
        yield "No unanswerable row records whether its reply abstains. `liftrl annotate` reads that from the text."
    plain = {name: one for name, one in summary.behaviors.items() if not one.uncorrected}
    undecided = [f"{name} ({count:,})" for name, one in plain.items() if (count := one.counts["undecided"])]
    if undecided:
        yield f"Traces with an undecided label are left out of that behaviour's figures: {', '.join(undecided)}."
    if summary.accuracy.value in (0, 1):
        yield "Every verdict is the same, so the lifts say nothing. Audit problems that the model sometimes fails."
    for name, scorer in summary.scorers.items():
        if scorer.mean_score.value is None:
            yield f"{name} could score no trace. It needs the completions, and any column that it checks them against."
        elif scorer.circular:
            yield f"The lift of {name} is circular, since it sees the gold answer. The reward gives it a fixed weight."
        elif scorer.within_prompt_lift.value is None:
            yield (
                f"{name} has no within-prompt lift, which needs two prompts whose samples have verdicts and differ "
                "in score. Pooled lift is confounded by difficulty."
            )


def correction_notes(summary: Summary, asked: bool) -> Iterator[str]:
    """Why a figure is not corrected, or not truly, although better labels were given."""
    if asked and not summary.corrected_by:
        yield "Nothing is corrected: that needs better labels on two or more of the audited prompts. Label more rows."
    elif summary.corrected_by == summary.labeller == RuleLabeller.name:
        yield (
            "The labels to correct by are the rules' own, so the intervals still leave out the rules' errors. Label "
            "the sample with `liftrl annotate --judge_model MODEL`. If you edited it by hand, change its `labeller`."
        )
    if summary.gap_reference and summary.corrected_by:
        corrected = {name: one.uncorrected for name, one in summary.behaviors.items() if one.uncorrected}
        if lacking := [name for name, figures in corrected.items() if "amplification" not in figures]:
            yield (
                f"The baseline has too few better labels for {', '.join(lacking)}, so there amplification and the "
                "gap's share of it use the uncorrected labels on both sides. Give better labels for a random sample of "
                "the baseline too."
            )


def comparison_notes(summary: Summary, before: Summary, shared: int) -> Iterator[str]:
    """`before` is the baseline's own summary, and `shared` the number of prompts in both."""
    if summary.labeller != before.labeller:
        yield (
            f"The sample was labelled by {summary.labeller} and the baseline by {before.labeller}, so "
            "amplification may only show how the labellers differ."
        )
    if shared < max(summary.prompts, before.prompts):
        yield (
            f"The sample's {summary.prompts:,} prompts and the baseline's {before.prompts:,} have "
            f"{shared:,} in common, so amplification may partly show how the prompts differ."
        )
    fix = " The default --lift-reference uses the lifts of both sides." * (summary.lift_reference == "baseline")
    if summary.gap.value is None:
        yield f"There is no gap: it needs two behaviours whose lifts differ, labelled on both sides.{fix}"
        return
    if summary.gap_reference == "paper":
        return
    in_gap = {name for name, behavior in summary.behaviors.items() if behavior.reference_lift is not None}
    left_out = [name for name in summary.behaviors if name not in in_gap]
    if summary.lift_reference == "evidence":
        if left_out:
            yield f"The gap leaves out {', '.join(left_out)}: one side or both have no trace on which it is decided."
        return
    within = summary.gap_reference == "within_prompt"
    thin = [
        name
        for name, one in before.behaviors.items()
        if name in in_gap and (one.within_prompt_lift if within else one.lift).too_few
    ]
    if left_out or thin:
        parts = [f"leaves out {', '.join(left_out)}, whose lift the baseline cannot estimate"] if left_out else []
        parts += [f"has too few cases behind the lift of {', '.join(thin)}"] if thin else []
        yield f"The gap {', and '.join(parts)}.{fix}"
