"""Reading anyone's traces as a stream of rows of one shape."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.fields.cells import read_nested, read_statements
from liftrl.rewards.files.fields.chat import reply_length
from liftrl.rewards.files.fields.columns import Columns, checked_overrides
from liftrl.rewards.files.fields.images import open_image
from liftrl.rewards.files.fields.problem import OMITTED, read_gold
from liftrl.rewards.files.formats.json_rows import decode_line
from liftrl.rewards.files.formats.rows import Source, source_name
from liftrl.rewards.files.formats.table import Origin, Position, Row, Table
from liftrl.rewards.files.layouts.benchmarks import Benchmark, open_source
from liftrl.rewards.files.layouts.lm_eval import FirstFilter
from liftrl.rewards.files.layouts.paper_lines import (
    NOT_A_PAPER_LINE,
    PaperLine,
    decode_paper_line,
    has_paper_lines,
    shared_annotation,
)
from liftrl.rewards.files.layouts.step_labels import StepLabels, read_step_labels
from liftrl.rewards.files.layouts.stored import OUR_KEY, our_annotation
from liftrl.rewards.files.layouts.survey import surveyed
from liftrl.rewards.files.layouts.tools import Tool
from liftrl.rewards.files.layouts.trace_layout import Hints, TraceLayout
from liftrl.rewards.parsing.tags import PARTS, read_tags
from liftrl.rewards.records import Annotation, Gold, Tags, Text

# Rows with ever-changing keys must not fill the memory with layouts.
_MAX_LAYOUTS = 1024


class TraceRow:
    """One completion of a trace file. Fields are read when asked for, since an audit of stored labels needs few.

    `row` is the input row, and `annotation` the one stored in it, if any.
    """

    __slots__ = ("_fields", "_layout", "_number", "_tags", "annotation", "row")
    _tags: Tags | None  # Set only where the caller names them.

    def __init__(
        self, row: Row, fields: Row, layout: TraceLayout, number: Position, annotation: Annotation | None
    ) -> None:
        self.row = row
        self.annotation = annotation
        self._fields = fields  # The row, after a benchmark's mapping.
        self._layout = layout
        self._number = number

    def __repr__(self) -> str:
        return f"TraceRow({self.place})"

    def _placed(self, error: InputError) -> InputError:
        return InputError(f"{self.place}: {error}")

    @property
    def place(self) -> str:
        return self._layout.origin.place(self._number)

    @property
    def problem_id(self) -> str:
        try:
            return self._layout.problem_id(self._fields, self._number)
        except InputError as error:
            raise self._placed(error) from None

    @property
    def prompt(self) -> Text | None:
        try:
            return self._layout.prompt(self._fields)[0]
        except InputError as error:
            raise self._placed(error) from None

    @property
    def completion(self) -> Text | None:
        """None when the file omits the text. An empty string is a reply like any other."""
        try:
            return self._layout.completion(self._fields)
        except InputError as error:
            raise self._placed(error) from None

    @property
    def length(self) -> int | None:
        """Characters of the completion."""
        if (key := self._layout.text_key) and type(text := self._fields[key]) is str:
            if text == OMITTED:
                return None
            if text[:1] not in "[{#E":  # Chat that is spelt out, or a spreadsheet's error.
                return len(text)
        completion = self.completion
        return None if completion is None else reply_length(completion)

    @property
    def gold(self) -> Gold:
        try:
            return Gold(**read_gold(self._fields, self._layout.columns, typed=self._layout.origin.typed))
        except InputError as error:
            raise self._placed(error) from None

    @property
    def facts(self) -> list[str]:
        """The statements that a sound solution rests on. Empty where the row has none."""
        cell = self._layout.columns.get(self._fields, "facts")
        if (facts := read_statements(cell)) is None:
            raise InputError(f'{self.place}: the facts are {cell!r:.60}. Write them as ["first", "second"].')
        return facts

    @property
    def step_labels(self) -> StepLabels | None:
        try:
            return read_step_labels(self._fields, self._layout.columns)
        except InputError as error:
            raise self._placed(error) from None

    @property
    def tags(self) -> Tags | None:
        """The marks that the completion is written in: those given to `read_traces`, or else the row's own."""
        stored = read_nested(self.row.get("tags"))
        # In most files a column of this name holds topics.
        if hasattr(self, "_tags") or not isinstance(stored, Mapping) or not stored.keys() <= set(PARTS):
            return getattr(self, "_tags", None)
        return read_tags(stored, f"{self.place}: tags")

    @property
    def verdict(self) -> bool | None:
        """The file's own verdict. In the paper's format that is the judge's, not `exact_match`."""
        try:
            return self._layout.verdict(self._fields)
        except InputError as error:
            raise InputError(
                f"{self.place}: {error} Name another verdict column with --correct_column, or none with "
                '--correct_column "".'
            ) from None

    @property
    def verdict_is_named(self) -> bool:
        """Whether the user named the verdict's column."""
        return self._layout.overrides_verdict

    @property
    def images(self) -> list[Any]:
        """PIL images, decoded on each call."""
        try:
            return [open_image(cell, self._layout.origin.folder) for cell in self._layout.prompt(self._fields)[1]]
        except InputError as error:
            raise self._placed(error) from None


def read_traces(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    split: str | None = None,
    benchmark: str | None = None,
    repeats: bool = False,
    encoding: str | None = None,
    tags: Tags | Mapping[str, Any] | None = None,
) -> Iterator[TraceRow]:
    """Stream a file, a folder, a hub data set or rows in memory, with one `TraceRow` a completion.

    `columns` names a column by its role: prompt, completion, answer, correct, id, and so on. `repeats` keeps
    the copies of a reply that lm-evaluation-harness logs for a task's further answer filters. `encoding` is
    a text file's, where the detected one is wrong. `tags` are the completions' own marks, as in `LiftReward`.

    >>> [trace.verdict for trace in read_traces([{"Question": "2 + 2?", "Response": "4", "is_correct": "true"}])]
    [True]
    """
    if tags is not None:
        own = read_tags(tags)
        options: dict[str, Any] = {"split": split, "benchmark": benchmark, "repeats": repeats, "encoding": encoding}
        for row in read_traces(source, columns=columns, **options):
            row._tags = own
            yield row
        return
    overrides = checked_overrides(columns)
    if overrides.get("steps") and overrides.get("completion"):
        raise InputError("--steps_column and --completion_column both name the model's text. Give one of them.")
    tables, mapping = open_source(
        source, overrides, benchmark=benchmark, split=split, encoding=encoding, mix_splits=True
    )
    empty = True
    for table in tables:
        any_rows = yield from _table_traces(table, overrides, mapping, repeats)
        empty = empty and not any_rows
    if empty:
        raise InputError(f"{source_name(source)} has no rows. Give a file with at least one trace.")


class _Layouts(dict[tuple[str, ...], TraceLayout]):
    """A file's layouts by their keys, each worked out when its first row comes."""

    def __init__(self, overrides: dict[str, str], origin: Origin, hints: Hints) -> None:
        self.overrides = overrides
        self._hints = hints
        self.origin = origin
        self._seen_keys: dict[str, None] = {}

    def __missing__(self, keys: tuple[str, ...]) -> TraceLayout:
        if len(self) == _MAX_LAYOUTS:
            self.clear()
        if len(self._seen_keys) < _MAX_LAYOUTS:
            self._seen_keys.update(dict.fromkeys(keys))
        if self.origin.fixed_columns:
            self.require_overrides()
        layout = self[keys] = TraceLayout(keys, self.overrides, self.origin, self._hints)
        return layout

    def require_overrides(self) -> None:
        """JSON rows may leave out what they lack, so a named column is missing only if no row has it."""
        if self._seen_keys:
            Columns(self._seen_keys, self.overrides).require_overrides(self.origin.name)


class _PaperTrace(TraceRow):
    """Has what an audit needs at once, and decodes the rest of its line when that is asked for."""

    __slots__ = ("_layouts", "_line", "length", "problem_id")
    length: int | None
    problem_id: str

    def __init__(self, paper: PaperLine, line: bytes, layouts: _Layouts, number: Position) -> None:
        self.annotation = shared_annotation(paper.evaluation)
        self.problem_id = f"{paper.benchmark}/{paper.unique_id or paper.doc_id}"
        self.length = None if paper.model_cot == OMITTED else len(paper.model_cot)
        self._line = line
        self._layouts = layouts
        self._number = number

    def __getattr__(self, name: str) -> Any:
        if name not in ("row", "_fields", "_layout"):
            raise AttributeError(name)
        self.row = self._fields = decode_line(self._line, self._layouts.origin, self._number)
        self._layout = self._layouts[tuple(self.row)]
        return getattr(self, name)


def _table_traces(
    table: Table, overrides: dict[str, str], mapping: Benchmark | None, repeats: bool
) -> Generator[TraceRow, None, bool]:
    """Returns whether the table had any rows."""
    origin = table.origin
    records, hints = surveyed(table, overrides)
    layouts = _Layouts(overrides, origin, hints)
    first_filter = FirstFilter(origin)
    expect_paper_lines = False
    for number, record in records:
        if isinstance(record, bytes):
            if expect_paper_lines:
                try:
                    paper = decode_paper_line(record)
                except NOT_A_PAPER_LINE:
                    pass
                else:
                    yield _PaperTrace(paper, record, layouts, number)
                    continue
            record = decode_line(record, origin, number)
        if not record:
            continue
        row = fields = record
        mapped: Row = {}
        if mapping:
            mapped = mapping.read(row, origin.place(number))
            fields = row | mapped
            layouts.overrides = {role: role for role in mapped} | overrides
        layout = layouts[tuple(fields)]
        expect_paper_lines = layout.is_paper and not mapping and has_paper_lines(layout)
        if layout.is_harness and not repeats and not first_filter.keeps(row):
            continue
        try:
            annotation = our_annotation(row[OUR_KEY]) if layout.is_ours else None
            if annotation is None and layout.is_paper:
                annotation = layout.paper(row)
            if layout.tool:
                traces = _tool_traces(layout.tool, row, mapped, layout, layouts, split=annotation is None)
            elif annotation is None:
                traces = ((sample, sample | mapped if mapping else sample, layout) for sample in layout.samples(row))
            else:
                traces = iter([(row, fields, layout)])
            first = next(traces)  # A row's faults show in its first trace.
        except InputError as error:
            raise InputError(f"{origin.place(number)}: {error}") from None

        if annotation is not None:
            trace = TraceRow(*first, number, annotation)
            if layout.overrides_verdict or annotation.correct is None:
                trace.annotation = replace(annotation, correct=trace.verdict)
            yield trace
        elif first[2].has_text:
            yield TraceRow(*first, number, None)
            yield from (TraceRow(*each, number, None) for each in traces)
        else:
            raise layout.columns.missing("completion", origin.place(number) if len(layouts) > 1 else origin.name)
    layouts.require_overrides()
    return bool(layouts)


def _tool_traces(
    tool: Tool, row: Row, mapped: Row, layout: TraceLayout, layouts: _Layouts, *, split: bool
) -> Iterator[tuple[Row, Row, TraceLayout]]:
    """Each trace's row, its fields, and their layout."""
    for sample, found in tool.traces(row, layout.named_columns, split=split):
        if found or not split:
            fields = sample | mapped | found
            yield sample, fields, layouts[tuple(fields)]
        else:
            yield from ((each, each | mapped, layout) for each in layout.samples(sample))
