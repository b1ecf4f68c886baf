"""`probe.json` as a verdict, a plot and a table."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from liftrl.eval.display.labels import words
from liftrl.eval.display.numbers import COUNT, SCORE, Row
from liftrl.eval.report.charts.drawing import MUTED, Chart, curve, label, label_color
from liftrl.eval.report.page import Finding, Section, figures_table


def probe_finding(result: Row) -> Finding:
    probed = [row for row in result["targets"] if row["auroc"] is not None]
    found = sum(row["verdict"] == "represented" for row in probed)
    headline = f"The hidden states carry {found} of {len(probed)} probed labels beyond length and wording."
    reasons = [f"{words(row['name'])}: {row['text']}" for row in probed]
    return Finding(headline if probed else "No label has enough cases to probe.", reasons)


def probe_section(result: Row) -> Section:
    probed = [row for row in result["targets"] if row["layers"]]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for row in probed:
            layers, aurocs = ([layer[key] for layer in row["layers"]] for key in ("layer", "auroc"))
            curve(axes, layers, aurocs, shade=label_color(row["name"]))
        axes.axhline(0.5, color=MUTED, linewidth=0.8, zorder=1)
        axes.set(xlabel="Layer (0 is the embeddings)", ylabel="AUROC on unseen problems")
        handles = [Line2D([], [], color=label_color(row["name"])) for row in probed]
        figure.legend(handles, [label(words(row["name"])) for row in probed], loc="outside right upper")

    columns = {"positives": ("Traces with it", COUNT), "best_layer": ("Best layer", COUNT), "auroc": ("Probe", SCORE)}
    controls = {"shuffled": "Shuffled labels", "length": "Length only", "surface": "Tokens only"}
    columns |= {f"{key}_auroc": (heading, SCORE) for key, heading in controls.items()}
    note = "Scores are AUROCs, and 0.5 is chance. n/a: too few problems with the label, or without it."
    table = figures_table("", "Label", [(words(row["name"]), row) for row in result["targets"]], columns, note=note)
    intro = (
        "A linear probe reads each label from the hidden states. It shows something only where it beats the controls."
    )
    charts = [Chart("probes", "Each label's probe AUROC, by layer", 3.4, draw)] if probed else []
    return Section("Probes", intro, charts, [table])
