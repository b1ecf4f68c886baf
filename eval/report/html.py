"""Writing a page as one HTML file, its plots as PNG files, and a rollout's steps as HTML for W&B."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from liftrl.eval.display.labels import words
from liftrl.eval.display.numbers import show
from liftrl.eval.report.charts.drawing import label_color
from liftrl.eval.report.credit import CreditedRollout
from liftrl.eval.report.page import Page
from liftrl.rewards.base.atomic import atomic_open
from liftrl.rewards.base.printable import printable

# Line ends, the wider and narrower spaces, and the joiners that some scripts and emoji are spelled with.
_KEPT = "\t\n\r\xa0\xad\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x2010)))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(show=show, words=words, color=label_color)
    return environment


def save_html(page: Page, path: Path) -> Path:
    text = _environment().get_template("report.html.jinja").render(page=page)
    with atomic_open(path) as file:
        file.write(printable(text, keep=_KEPT).encode())
    return path


def steps_html(rollout: CreditedRollout, peak: float) -> str:
    """A document that holds only the rollout's steps. A credit of size `peak` gets the strongest colour."""
    source = '{% from "credit.html.jinja" import steps %}<meta charset="utf-8">{{ steps(rollout, peak) }}'
    return printable(_environment().from_string(source).render(rollout=rollout, peak=peak), keep=_KEPT)


def save_figures(page: Page, folder: Path) -> None:
    for chart in page.charts:
        with atomic_open(folder / f"{chart.name}.png") as file:
            chart.image().save(file, "png", optimize=True)
