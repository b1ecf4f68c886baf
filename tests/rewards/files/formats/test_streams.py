import pytest
from trace_files import delimited, jsonl, write

from liftrl.eval.audit import audit
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.problems import read_problems
from liftrl.rewards.files.traces import read_traces
from liftrl.scripts.main import main

RUSSIAN = "У Маши было пять яблок, и она отдала два. Сколько яблок осталось?"
WESTERN = ["At the café?", "7 × 9?", "8 ÷ 2?", "It costs £5 or 6 €", "It’s “five” – or…", "30°", "½ of x²", "Größe?"]
PLAIN = {
    "prompt": "2 + 2?",
    "completion": "First I add the two numbers, and then I check the result. " * 18,
    "answer": "4",
}


def rows(prompt, plain_rows=0):
    return [PLAIN] * plain_rows + [{**PLAIN, "prompt": prompt, "completion": "4"}]


@pytest.mark.parametrize(
    ("encoding", "prompt"),
    [
        ("cp1251", RUSSIAN * 3),
        ("gbk", "小明有五个苹果，他吃了两个，还剩下几个苹果？" * 3),
        ("cp932", "りんごが五つあります。二つ食べると、残りはいくつですか。"),
        ("utf-16", RUSSIAN),
        ("utf-8", "é"),
        ("utf-8", "\x1b[0m +AGE- ~{ab~}"),
    ],
)
def test_a_csv_is_decoded_where_its_encoding_is_clear(tmp_path, caplog, encoding, prompt):
    path = write(tmp_path, "t.csv", delimited(rows(prompt)).encode(encoding))
    assert read_problems(path)[-1]["prompt"] == prompt
    assert ("--encoding" in caplog.text) is not encoding.startswith("utf")


@pytest.mark.parametrize("plain_rows", [0, 600])
@pytest.mark.parametrize(
    ("encoding", "prompt"),
    [
        ("cp1251", "да"),
        ("cp1250", "Łódź"),
        ("cp1257", "Rīga"),
        ("koi8-r", RUSSIAN),
        *(("cp1252", prompt) for prompt in WESTERN),
    ],
)
def test_an_unclear_encoding_is_asked_for(tmp_path, encoding, prompt, plain_rows):
    path = write(tmp_path, "t.csv", delimited(rows(prompt, plain_rows)).encode(encoding))
    with pytest.raises(InputError, match=rf"t\.csv:{plain_rows + 2}: not UTF-8 text.*--encoding"):
        read_problems(path)
    assert read_problems(path, encoding=encoding)[-1]["prompt"] == prompt


def test_utf8_may_begin_after_any_length_of_ascii(tmp_path):
    assert read_problems(write(tmp_path, "t.csv", delimited(rows(RUSSIAN, 600))))[-1]["prompt"] == RUSSIAN


@pytest.mark.parametrize("padding", range(2**18 - 18, 2**18 - 12))
def test_a_character_may_lie_across_two_blocks(tmp_path, padding):
    text = "a" * padding + "😀"
    assert next(read_traces(write(tmp_path, "t.jsonl", jsonl([{"completion": text}])))).completion == text


@pytest.mark.parametrize(("name", "encode"), [("t.csv", delimited), ("t.jsonl", jsonl)])
def test_a_named_encoding_overrides_the_detected_one(tmp_path, name, encode):
    path, output = write(tmp_path, name, encode(rows("Größe?")).encode("mac-roman")), tmp_path / "out.jsonl"
    assert read_problems(path, encoding="mac-roman")[0]["prompt"] == "Größe?"
    assert audit(path, encoding="mac-roman").examples[0]["prompt"] == "Größe?"
    assert main(["annotate", str(path), "-o", str(output), "--encoding", "mac-roman"]) == 0
    assert next(read_traces(output)).prompt == "Größe?"


def test_naming_utf8_allows_a_byte_order_mark(tmp_path):
    path = write(tmp_path, "t.json", "\ufeff" + jsonl(rows("é")))
    assert read_problems(path, encoding="utf-8")[0]["prompt"] == "é"


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-8", r"t\.csv:602: not UTF-8 text"), ("klingon", "no text encoding 'klingon'"), ("zip", "no text encoding")],
)
def test_a_wrong_encoding_is_refused(tmp_path, encoding, message):
    with pytest.raises(InputError, match=message):
        read_problems(write(tmp_path, "t.csv", delimited(rows("café?", 600)).encode("cp1252")), encoding=encoding)


@pytest.mark.parametrize(("word", "encoding"), [("да", "cp1251"), ("Łódź", "cp1250"), ("π", "cp1253"), ("北京", "gbk")])
@pytest.mark.parametrize("count", [1, 20])
def test_english_around_one_foreign_word_does_not_make_its_code_page_sure(tmp_path, word, encoding, count):
    question = "Maria walks to the market every morning and buys three apples. Which word does she say to the seller?"
    lines = ["question,answer", *[f"{question},yes"] * count, f"{question},{word}"]
    (tmp_path / "rows.csv").write_bytes("\n".join(lines).encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read_problems(tmp_path / "rows.csv")
    assert read_problems(tmp_path / "rows.csv", encoding=encoding)[-1]["answer"] == word
