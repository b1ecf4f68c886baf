"""What happened to the rows of a file as they were annotated."""

from dataclasses import asdict, dataclass, field

_EXAMPLES = 3
_NOTES = {
    "no_verdict": "without a verdict, left out of accuracy and lift",
    "graded": "without a verdict of their own, graded by liftrl's checker",
    "disagreements": "where the file's verdict and liftrl's checker disagree",
    "overruled": "that the file calls wrong are counted as right, since the answer equals the gold answer. Name the "
    "verdict's column with --correct_column to keep the file's verdicts",
    "programs": "whose gold answer is a program, which liftrl's checker cannot grade, so only the file's own verdict "
    "counts",
    "timeouts": "where the checker ran out of time",
    "unreadable_gold": "with a gold answer that cannot be read",
    "unknown_task": "whose task names no checker, so the gold answer picked one",
    "no_text": "without a completion to label or grade",
    "empty": "with an empty completion, which is a wrong answer. If the text is elsewhere, give --completion_column",
    "only_answer": "with no more than an answer, so nothing to label. If the reasoning is elsewhere, give "
    "--completion_column or --thinking_column",
    "failed_labels": "that the labeller failed on. Failures are rarely random (long traces fail most), so figures "
    "that leave these rows out may be biased",
    "failed_scores": "that a scorer's server failed on, which have no score. The same command asks for them again",
    "stored_scores": "whose stored scores were used. `liftrl annotate --scorer` scores rows afresh",
    "dropped_scores": "whose earlier scores were not kept. Give --scorer for each that you want",
}


@dataclass(slots=True)
class Counts:
    rows: int = 0
    stored: int = 0  # Labels taken from the file.
    file_verdicts: int = 0  # Verdicts taken from a column of the file.
    graded: int = 0  # Verdicts taken from our checker.
    no_verdict: int = 0
    compared: int = 0  # Rows with both the file's verdict and ours.
    disagreements: int = 0
    overruled: int = 0
    programs: int = 0
    timeouts: int = 0
    unreadable_gold: int = 0
    unknown_task: int = 0
    no_text: int = 0
    empty: int = 0
    only_answer: int = 0
    failed_labels: int = 0
    failed_scores: int = 0
    stored_scores: int = 0  # Rows that already held a score that was asked for.
    dropped_scores: int = 0
    places: dict[str, list[str]] = field(default_factory=dict)  # The first few rows behind a count.

    def add(self, name: str, place: str) -> None:
        setattr(self, name, getattr(self, name) + 1)
        places = self.places.setdefault(name, [])
        if len(places) < _EXAMPLES:
            places.append(place)

    def to_json(self) -> dict[str, int]:
        return {name: count for name, count in asdict(self).items() if name != "places"}

    def notes(self) -> list[str]:
        """A sentence for each thing that a reader of the results should know."""
        notes = []
        for name, meaning in _NOTES.items():
            count = getattr(self, name)
            # Grading is only news when it mixes two kinds of verdict.
            if count and (name != "graded" or self.file_verdicts):
                total = self.compared if name == "disagreements" else self.rows
                first = f" (first: {', '.join(self.places[name])})" if name in self.places else ""
                notes.append(f"{count:,} of {total:,} rows {meaning}{first}.")
        return notes
