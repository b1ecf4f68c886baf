"""An A/B result in the terminal."""

from liftrl.eval.ab.tables import TOKENS_COLUMNS, arm_rows, measures_note, tokens_rows, tokens_title
from liftrl.eval.ab.verdict import BETTER, METRICS, WORSE, Metric
from liftrl.eval.display.numbers import Row
from liftrl.eval.display.terminal import paragraphs, table
from liftrl.rewards.base.printable import printable


def ab_text(result: Row) -> str:
    return paragraphs(*map(_set_text, (result, *result.get("sets", {}).values())))


def _set_text(result: Row) -> str:
    rows = [[metric.label, *(_cell(metric, end) for end in ends)] for metric, ends in arm_rows(result)]
    verdicts = (_verdict_text(verdict, result["comparisons"]) for verdict in result["verdicts"])
    warnings = (printable(f"Warning: {warning}") for warning in result["warnings"])
    of_set = printable(f" on the set {result['set']}") if result.get("set") else ""
    blocks = [f"Means at the last step{of_set}, with 95% margins:", table([["", *result["arms"]], *rows])]
    blocks.append(printable(measures_note(result)))
    if tokens := tokens_rows(result):
        blocks.append(f"{printable(tokens_title(result))}:\n{table([TOKENS_COLUMNS, *tokens])}")
    return paragraphs(*filter(None, blocks), *verdicts, *warnings)


def _verdict_text(verdict: Row, comparisons: list[Row]) -> str:
    pair = verdict["arm"], verdict["against"]
    clear = [
        f"  {METRICS[row['metric']].label} is {row['verdict']}: {METRICS[row['metric']].show_change(row['difference'])}"
        for row in comparisons
        if (row["arm"], row["against"]) == pair and not row["primary"] and row["verdict"] in (BETTER, WORSE)
    ]
    others = ["Also clear, though no part of the verdict:", *clear] if clear else []
    return "\n  ".join(map(printable, [verdict["headline"], *verdict["reasons"], *others]))


def _cell(metric: Metric, end: Row) -> str:
    # An interval is symmetric, unless one side was cut at the metric's bounds.
    margin = f" ±{metric.show(max(abs(limit - end['mean']) for limit in end['ci']))}" if end["ci"] else ""
    return metric.show(end["mean"]) + margin
