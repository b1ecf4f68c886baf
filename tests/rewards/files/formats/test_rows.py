import gzip
import json
import os
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from trace_files import TRACES, delimited, jsonl, write

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.formats import json_rows
from liftrl.rewards.files.formats.json_values import MAX_CONTAINERS, MAX_NESTING, decode
from liftrl.rewards.files.formats.table import MAX_ROW_BYTES
from liftrl.rewards.files.problems import read_problems
from liftrl.rewards.files.traces import read_traces

CSV, JSONL = delimited(TRACES), jsonl(TRACES)
COLUMNS = {name: [row[name] for row in TRACES] for name in TRACES[0]}


def read(source, **options):
    return [
        {"prompt": row.prompt, "completion": row.completion, "answer": row.gold.answer, "correct": row.verdict}
        for row in read_traces(source, **options)
    ]


SAME_ROWS = {
    "plain.jsonl": JSONL,
    "bom.jsonl": "\ufeff" + JSONL,
    "joined.jsonl": "".join("\ufeff" + line for line in JSONL.splitlines(keepends=True)),
    "crlf.jsonl": JSONL.replace("\n", "\r\n"),
    "cr.jsonl": JSONL.replace("\n", "\r"),
    "blank.jsonl": "\n" + JSONL.replace("\n", "\n  \n{}\n"),
    "utf16.jsonl": JSONL.encode("utf-16"),
    "utf16be_unmarked.jsonl": JSONL.encode("utf-16-be"),
    "utf32.jsonl": JSONL.encode("utf-32"),
    "zipped.JSONL.GZ": gzip.compress(JSONL.encode()),
    "zipped_unnamed.jsonl": gzip.compress(JSONL.encode("utf-16")),
    "array.jsonl": json.dumps(TRACES),
    "pretty.jsonl": "".join(json.dumps(row, indent=2) for row in TRACES),
    "strings.jsonl": jsonl({**row, "correct": str(row["correct"]).lower()} for row in TRACES),
    "nan.jsonl": jsonl({**row, "score": float("nan")} for row in TRACES),
    "no_suffix": JSONL,
    "array.json": json.dumps(TRACES, indent=1),
    "lines.json": JSONL,
    "wrapped.json": json.dumps({"model": "m", "samples": TRACES}),
    "keyed.json": json.dumps(dict(enumerate(TRACES))),
    "columns.json": json.dumps(COLUMNS),
    "pandas.json": json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}),
    "wandb.table.json": json.dumps({"columns": list(COLUMNS), "data": [list(row.values()) for row in TRACES]}),
    "plain.csv": CSV,
    "excel.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "commas.txt": CSV,
    "semicolons.csv": delimited(TRACES, ";"),
    "declared.csv": "sep=|\n" + delimited(TRACES, "|"),
    "title.csv": "Run 7, final; answer\n\nExported today,,,\n" + CSV,
    "blank.csv": CSV + ",,,\n\n",
    "repeated_header.csv": delimited(TRACES[:1]) + delimited(TRACES[1:]),
    "index.csv": delimited([{"": i, **row} for i, row in enumerate(TRACES)]),
    "names.csv": " Question ,Model Output,groundTruth,IS_CORRECT\n" + CSV.partition("\n")[2],
    "plain.tsv": delimited(TRACES, "\t"),
    "unicode.txt": delimited(TRACES, "\t").encode("utf-16"),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_every_way_of_saving_a_file_gives_the_same_rows(tmp_path, name):
    assert read(write(tmp_path, name, SAME_ROWS[name])) == TRACES


def test_parquet_gives_the_same_rows(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table(COLUMNS), tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet") == TRACES


def test_a_pipe_can_be_read():
    reader, writer = os.pipe()
    os.write(writer, JSONL.encode())
    os.close(writer)
    assert read(f"/dev/fd/{reader}") == TRACES
    os.close(reader)


texts = st.text(st.characters(codec="utf-8", exclude_characters="\r\0\ufeff"), max_size=30).map("x{}".format)


@given(st.lists(st.fixed_dictionaries({"prompt": texts, "completion": texts}), min_size=1, max_size=4))
def test_any_text_survives_every_text_format(tmp_path_factory, rows):
    folder = tmp_path_factory.getbasetemp()
    forms = {"a.jsonl": jsonl(rows), "a.json": json.dumps(rows), "a.csv": delimited(rows, ";")}
    for name, content in forms.items():
        assert [trace.row for trace in read_traces(write(folder, name, content))] == rows


@pytest.mark.parametrize("chunk", [1, 2, 7, 50])
def test_a_json_document_reads_the_same_wherever_a_chunk_ends(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(json_rows, "_CHUNK_CHARS", chunk)
    rows = [{**row, "extra": [1.5e-7, None, False, "😀"]} for row in TRACES]
    assert [trace.row for trace in read_traces(write(tmp_path, "t.json", json.dumps(rows, indent=1)))] == rows


def test_a_long_integer_is_not_rounded(tmp_path):
    path = write(tmp_path, "t.jsonl", jsonl([{"completion": "x", "answer": 2**70 + 1}]))
    assert read(path)[0]["answer"] == str(2**70 + 1)


def test_half_a_surrogate_pair_is_replaced_and_offsets_hold(tmp_path):
    assert read(write(tmp_path, "t.jsonl", '{"completion": "a\\ud83db"}'))[0]["completion"] == "a\ufffdb"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", JSONL + '\n{"completion": "cut', r"t\.jsonl:5: not valid JSON"),
        ("t.jsonl", JSONL + "[1, 2]\n", r"t\.jsonl:4: a row must be a JSON object"),
        ("t.jsonl", JSONL.encode() + b'{"completion": "\xff"}', r"t\.jsonl:4: not UTF-8 text.*--encoding"),
        ("t.json", '[\n{"completion": "a"},\n{"completion": oops}\n]', r"t\.json:3: not valid JSON"),
        ("t.json", '[\n{"completion": "a"},\n', r"t\.json:3: not valid JSON"),
        ("t.json", '[{"completion": "a"}, {"completion": "b", "correct": 2}]', r"t\.json:1 \(row 2\): correct is 2"),
        ("t.json", json.dumps({"train": TRACES, "test": TRACES}), r"several lists of rows \(train, test\)"),
        ("t.csv", CSV + "a,b,c,true,extra\n", r"t\.csv:6: the row has 5 cells but the header has 4"),
        ("t.csv", CSV + "a,b\n", r"t\.csv:6: the row has 2 cells"),
        ("t.csv", CSV + 'a,"never closed\nb\n', r"t\.csv:6: broken quoting"),
        ("t.csv", "prompt,completion,completion\na,b,c\n", "two columns are named completion"),
        ("t.csv", "prompt,completion\n", r"t\.csv has no rows"),
        ("t.jsonl", "", r"t\.jsonl has no rows"),
        ("t.jsonl.gz", gzip.compress(JSONL.encode())[:-20], "cut-off gzip"),
        ("t.parquet", b"PAR1 and no more", r"t\.parquet is damaged"),
        ("t.xlsx", b"PK\x03\x04...", r"t\.xlsx is damaged"),
        ("t.zip", b"PK\x03\x04\x14\0\0\0", "not a text file"),
    ],
)
def test_a_broken_file_is_named_with_its_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, name, content))


@pytest.mark.parametrize("name", ["t.jsonl", "t.json"])
@pytest.mark.parametrize("depth", [MAX_NESTING, 100_000])
def test_nesting_past_the_limit_is_refused(tmp_path, name, depth):
    def nested(levels):
        return write(tmp_path, name, '{"completion": "a", "x": ' + "[" * levels + "]" * levels + "}")

    assert len(read(nested(MAX_NESTING - 1))) == 1
    with pytest.raises(InputError, match=f":1.*limit of {MAX_NESTING} levels"):
        read(nested(depth))


@pytest.mark.parametrize(
    ("name", "start"), [("t.jsonl.gz", '{"completion": "'), ("t.json.gz", '[{"a": "'), ("t.csv.gz", "completion\n")]
)
def test_a_row_past_the_size_limit_is_refused(tmp_path, name, start):
    endless = gzip.compress(start.encode()) + gzip.compress(b"a" * 2**20) * (4 * MAX_ROW_BYTES // 2**20)
    with pytest.raises(InputError, match="limit of 64 MiB"):
        read(write(tmp_path, name, endless))


@pytest.mark.parametrize(
    ("name", "form", "message"),
    [
        ("t.jsonl", '{"completion": "a", "x": [%s{}]}', "limit of 2,000,000 lists and objects"),
        ("t.json", '[{"completion": "a", "x": [%s{}]}]', "limit of 2,000,000 lists and objects"),
        ("t.json", "[%s{}]", "rows are empty"),
    ],
)
def test_a_row_of_countless_empty_objects_is_refused(tmp_path, name, form, message):
    with pytest.raises(InputError, match=f":1.*{message}"):
        read(write(tmp_path, name, form % ("{}," * 3 * MAX_CONTAINERS)))


def test_braces_in_text_do_not_count_as_objects(tmp_path):
    text = '\\"' + "{}" * (MAX_CONTAINERS + 1)
    assert read(write(tmp_path, "t.jsonl", jsonl([{"completion": text}])))[0]["completion"] == text


@given(st.text(st.sampled_from(["\\", "u", "d", "8", "\ud83d", "\ude00", "😀", '"']), max_size=8))
def test_only_halves_of_surrogate_pairs_are_replaced(text):
    assert decode(json.dumps(text)) == text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@pytest.mark.parametrize(("name", "encode"), [("t.jsonl", jsonl), ("t.json", json.dumps), ("t.csv", delimited)])
def test_reading_holds_a_small_part_of_the_file(tmp_path, name, encode):
    path = write(tmp_path, name, encode([{"prompt": "p", "completion": "word " * 2000}] * 3000))
    tracemalloc.start()
    count = sum(1 for _ in read_traces(path))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 3000
    assert peak < path.stat().st_size / 5


@pytest.mark.parametrize("header", ["", "question\n", "\ufeffQuestions:\r\n\r\n"])
@pytest.mark.parametrize(
    "questions",
    [
        ["What is 2 + 2?", "Add 1, 2 and 3.", 'What does "nil" mean; zero?'],
        ["Answer, in one word, this", "Name a question, problem or query"],
        ["[Algebra] Solve x = 1.", '"Why?" he asked. Who?'],
        ["{1, 2} has how many subsets?"],
        ["Hello, world", "Hello, moon"],
    ],
)
def test_a_text_file_has_one_question_a_line(tmp_path, header, questions):
    path = write(tmp_path, "q.txt", header + "\n".join(questions) + "\n\n")
    for source in (path, tmp_path):
        assert [row["prompt"] for row in read_problems(source, need_answers=False)] == questions


@pytest.mark.parametrize("content", ["q,a\nWhy?,4\n", "The task\tThe key\nWhy?\t4\n"])
def test_a_table_in_a_text_file_is_not_taken_for_questions(tmp_path, content):
    with pytest.raises(InputError, match="has no prompt column"):
        read_problems(write(tmp_path, "q.txt", content), need_answers=False)


def test_what_a_folder_holds_besides_its_rows_is_named(tmp_path, caplog):
    write(tmp_path, "train.jsonl", JSONL)
    write(tmp_path, "test.jsonl", JSONL)
    write(tmp_path, "a.png", "")
    assert len(read_problems(tmp_path)) == 3
    assert not caplog.text
    for name in ("more.jsonl", "more.ods", "more.txt", "more_results.json"):
        write(tmp_path, name, JSONL)
    assert len(read_problems(tmp_path)) == 3
    assert "more.jsonl, more.ods, more.txt, more_results.json." in caplog.text


def test_a_split_that_traces_do_not_have_is_refused(tmp_path):
    path = write(tmp_path, "run/dev.jsonl", JSONL)
    assert read(path, split="dev") == TRACES
    for source in (path, TRACES, write(tmp_path, "other/a.jsonl", JSONL).parent):
        with pytest.raises(InputError, match="no split or sheet named test"):
            read(source, split="test")


def test_a_folder_is_read_in_natural_order_without_its_metadata(tmp_path):
    write(tmp_path, "part10.jsonl", jsonl(TRACES[2:]))
    write(tmp_path, "part2.csv", delimited(TRACES[1:2]))
    write(tmp_path, "part1.json", json.dumps(TRACES[:1]))
    for other in ("results_2026-01-02T03-04.json", "README.md", ".cache/x.jsonl"):
        write(tmp_path, other, '{"results": 1}')
    assert read(tmp_path) == TRACES


@pytest.mark.parametrize("inner", ["traces", "completions"])
def test_a_run_folder_gives_its_traces_alone(tmp_path, inner):
    write(tmp_path, f"{inner}/step-000000.jsonl", JSONL)
    write(tmp_path, "drift.jsonl", '{"step": 0}')
    assert read(tmp_path) == TRACES


def test_training_problems_never_mix_a_folders_splits(tmp_path):
    write(tmp_path, "data/train-0.jsonl", jsonl(TRACES[:2]))
    write(tmp_path, "data/test-0.jsonl", jsonl(TRACES[2:]))
    assert [row["answer"] for row in read_problems(tmp_path)] == ["063", "1/2"]
    assert [row["answer"] for row in read_problems(tmp_path, split="test")] == ["NA"]
    with pytest.raises(InputError, match=r"no dev split \(found: test, train\)"):
        read_problems(tmp_path, split="dev")


def test_data_sets_are_read_from_memory_and_from_disk(tmp_path):
    import datasets

    both = datasets.DatasetDict(train=datasets.Dataset.from_list(TRACES), test=datasets.Dataset.from_list(TRACES[:1]))
    both.save_to_disk(tmp_path)
    assert read(tmp_path) == read(tmp_path / "train") == read(both) == read(both["train"].to_pandas()) == TRACES
    assert read(tmp_path, split="test") == TRACES[:1]
    assert read(both["train"].select([2, 0])) == [TRACES[2], TRACES[0]]
    assert read(both["train"].to_iterable_dataset()) == TRACES


def test_a_missing_file_is_not_looked_for_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    for name in ("data/traces.jsonl", "runs/first", "traces"):
        with pytest.raises(InputError, match=f"{name} does not exist"):
            read(name)
