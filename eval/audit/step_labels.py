"""Setting each scorer's step values beside the steps that people labelled, as an audit's rows go by."""

from collections import defaultdict

from liftrl.eval.step_quality import Solution, StepQuality, solution_of, step_quality
from liftrl.rewards.files.traces import TraceRow
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Annotation


class LabelledSteps:
    def __init__(self) -> None:
        self._solutions: dict[str, list[tuple[str | None, Solution]]] = defaultdict(list)

    def add(self, row: TraceRow, annotation: Annotation, group: str | None) -> None:
        if not (labels := row.step_labels) or (completion := row.completion) is None:
            return
        if ranges := labels.ranges_in(parse_trace(completion, row.prompt, row.tags).text):
            for name, score in annotation.scores.items():
                self._solutions[name].append((group, solution_of(row.problem_id, ranges, labels.flawed, score.steps)))

    def notes(self) -> list[str]:
        solutions = [one for found in self._solutions.values() for _, one in found]
        if not solutions or not all(one.flawed and len(one.values) <= 2 for one in solutions):
            return []
        return [
            "Every solution's first wrong step is labelled 0 or 1. If that column is a verdict, the figures for "
            "labelled steps mean nothing: name it with --correct_column."
        ]

    def quality(self, seed: int, group: str | None = None) -> dict[str, StepQuality]:
        """Each scorer's figures, for one value of the `by` column or else for all rows."""
        chosen = {name: [one for own, one in found if group in (None, own)] for name, found in self._solutions.items()}
        return {name: step_quality(solutions, seed) for name, solutions in chosen.items() if solutions}
