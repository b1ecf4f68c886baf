"""Training and evaluation problems, from any source, under the column names that the trainer expects."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.fields.cells import read_statements, read_text
from liftrl.rewards.files.fields.chat import user_text
from liftrl.rewards.files.fields.columns import Columns, checked_overrides
from liftrl.rewards.files.fields.images import open_image
from liftrl.rewards.files.fields.problem import content_id, read_gold, read_prompt
from liftrl.rewards.files.formats.rows import Source, source_name, table_rows
from liftrl.rewards.files.formats.table import Origin, Row, Table, is_blank
from liftrl.rewards.files.layouts.benchmarks import Benchmark, open_source

SOURCE_ROW = "liftrl_source"
PROMPT_ALONE = {"context": "", "options": ""}  # As `columns`: no passage or options are written into the prompt.
_GOLD_ROLES = ("answer", "solution", "board", "unanswerable", "answerable", "task", "enumeration")
_RENAMED_ROLES = ("prompt", "messages", "options", "images", *_GOLD_ROLES)


def read_problems(
    source: Source,
    *,
    split: str | None = None,
    config: str | None = None,
    columns: Mapping[str, str] | None = None,
    benchmark: str | None = None,
    encoding: str | None = None,
    need_answers: bool = True,
    gold: bool = True,
    keep: Collection[str] | None = None,
    keep_source: bool = False,
) -> list[Row]:
    """Read a file, a folder, a hub data set, a named benchmark, a `datasets.Dataset` or a list of dicts.

    Every row has `problem_id`, `prompt` and `answer`, and keeps its other columns. `solution`, `task`, `board`,
    `enumeration`, `unanswerable`, `facts` and `images` are there if any row has them. `columns` names a column by
    its role. Gold answers are not judged here. They are text, or all lists if some row accepts several.

    Without `need_answers`, a source may have no column for them, and its `solution` and `task` stay as they are.
    Without `gold`, for tasks that your own function grades, only the prompt and its images are interpreted: every
    other column stays as it is, under its own name, and `answer` is None unless the source has such a column.

    `keep` names the other columns that you will read. The rest are dropped as each row is read, which saves the
    memory of a data set's stored generations. `keep_source` adds the row as it was read, under `SOURCE_ROW`.

    >>> read_problems([{"Question": "2 + 2?", "label": 4}], columns={"answer": "label"})[0]["answer"]
    '4'
    """
    overrides = checked_overrides(columns)
    if not gold:
        overrides = dict.fromkeys(_GOLD_ROLES, "") | overrides
    tables, mapping = open_source(source, overrides, benchmark=benchmark, split=split, config=config, encoding=encoding)
    problems: list[Row] = []
    contents: dict[str, str] = {}
    for table in tables:
        for problem, others, source_row, content in _read_table(table, overrides, mapping, need_answers, gold):
            problem |= _only(others, keep)
            if keep_source:
                problem[SOURCE_ROW] = _only(source_row, keep)
            # Files number their problems from 0 again, and two problems must never share an id.
            if contents.setdefault(problem["problem_id"], content) != content:
                problem["problem_id"] += f"/{content}"
            problems.append(problem)
    if not problems:
        raise InputError(f"{source_name(source)} has no rows. Give a data set with at least one problem.")
    return _uniform(problems, gold)


def told_apart(rows: Sequence[Row]) -> list[Row]:
    """The rows with an id for each set of columns, for tasks whose verifier or environment may read any of them."""
    shared = Counter(row["problem_id"] for row in rows)
    return [
        {**row, "problem_id": f"{row['problem_id']}/{columns_id(row)}"} if shared[row["problem_id"]] > 1 else row
        for row in rows
    ]


def columns_id(row: Row) -> str:
    """The same for rows whose columns are, but for the prompt, its images and the id."""
    cells = {name: cell for name, cell in row.items() if name not in ("problem_id", "prompt", "images", SOURCE_ROW)}
    text = json.dumps(cells, sort_keys=True, default=lambda cell: type(cell).__name__)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _only(row: Row, keep: Collection[str] | None) -> Row:
    return row if keep is None else {name: cell for name, cell in row.items() if name in keep}


def _uniform(problems: list[Row], gold: bool) -> list[Row]:
    """`Dataset.from_list` takes its columns from the first row alone, and allows each column one type."""
    if gold and {str, list} <= {type(problem["answer"]) for problem in problems}:
        for problem in problems:
            answer = problem["answer"]
            if isinstance(answer, str | list):
                problem["answer"] = [answer] if isinstance(answer, str) else list(map(read_text, answer))
    names = dict.fromkeys(name for problem in problems for name in problem)
    return [{name: problem.get(name, _absent(name)) for name in names} for problem in problems]


def _absent(name: str) -> object:
    return [] if name in ("images", "facts") else False if name == "unanswerable" else None


def _read_table(
    table: Table, overrides: Mapping[str, str], mapping: Benchmark | None, need_answers: bool, gold: bool
) -> Iterator[tuple[Row, Row, Row, str]]:
    """Each problem, its other columns, the row that it came from, and the id of its content."""
    origin = table.origin
    layouts: dict[tuple[str, ...], Columns] = {}
    answerable = False
    for number, source in table_rows(table):
        fields = mapping.read(source, origin.place(number)) if mapping else {}
        replaced = mapping.replaced if mapping else ()
        row = {name: cell for name, cell in source.items() if name not in replaced} | fields
        if (columns := layouts.get(tuple(row))) is None:
            columns = Columns(row, {role: role for role in fields} | dict(overrides))
            if not columns.found["prompt"] and not columns.found["messages"]:
                raise columns.missing("prompt", origin.place(number) if layouts else origin.name)
            layouts[tuple(row)] = columns
        try:
            problem, content = _read_problem(row, columns, origin, gold)
        except InputError as error:
            raise InputError(f"{origin.place(number)}: {error}") from None
        answerable = answerable or not problem.get("unanswerable")
        if gold and not need_answers:
            own = (name for name in ("solution", "task") if columns.found[name] == [name])
            problem |= {name: row[name] for name in own if not is_blank(row[name])}
        roles = _RENAMED_ROLES if gold else ("prompt", "messages", "images")
        taken = {key for role in roles for key in columns.found[role]} | {*roles, "image", *problem}
        others = {name: cell for name, cell in row.items() if name not in taken}
        source = {name: cell for name, cell in source.items() if name not in columns.found["images"]}
        yield problem, others, source, content
    if layouts:
        # JSON rows may leave out what they lack, so a column is missing only if no row has it.
        whole = Columns(dict.fromkeys(key for keys in layouts for key in keys), overrides)
        whole.require_overrides(origin.name)
        has_gold = any(whole.found[role] for role in ("answer", "solution", "board"))
        if gold and need_answers and answerable and not has_gold:
            raise whole.missing("answer", origin.name)


def _read_problem(row: Row, columns: Columns, origin: Origin, gold: bool) -> tuple[Row, str]:
    """The problem, and the id of its content."""
    prompt, images = read_prompt(row, columns)
    if prompt is None or not (user_text(prompt) or images):
        raise InputError("the prompt is empty. Fill it in, or delete the row.")
    if gold:
        fields = read_gold(row, columns, typed=origin.typed)
    else:
        named = (role for role in _GOLD_ROLES if columns.overrides[role])
        fields = {"answer": row.get("answer")} | {role: columns.get(row, role) for role in named}
    content = content_id(prompt, images, fields.get("board") if gold else row.get("board"))
    problem = {"problem_id": read_text(columns.get(row, "id")) or content, "prompt": prompt, **fields}
    if images:
        problem["images"] = [open_image(image, origin.folder) for image in images]
    # A column of that name that holds no statements is the user's own, and stays as it is.
    if gold and columns.found["facts"] and (facts := read_statements(columns.get(row, "facts"))) is not None:
        problem["facts"] = facts
    return problem, content
