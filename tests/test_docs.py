"""The manual's snippets run, its commands and configs are accepted, and its links lead somewhere."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from recipes import read_rows, tiny_config

from liftrl.scripts.main import parse
from liftrl.train.config.files import recipes
from liftrl.train.config.load import load_config

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    """The page's code blocks, but for those marked `not run`."""
    found = re.findall(rf"(<!-- not run: .*? -->\n)?```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    return [code for skipped, code in found if not skipped]


def name_of(page):
    return str(page.relative_to(ROOT))


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=name_of)


@pytest.mark.slow
@pages_with("python")
def test_snippets_run(page, tmp_path):
    subprocess.run([sys.executable, "-c", "\n".join(blocks(page, "python"))], cwd=tmp_path, check=True)


@pages_with("sh")
def test_commands_are_accepted(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if command := re.search(r"(?:^liftrl|-m liftrl\.scripts) (.*)", line):
            words = shlex.split(command[1].split(" > ")[0], comments=True)
            _, args = parse(words)
            if words[0] == "train":
                load_config(args.config if args.config in recipes() else "lab", args.overrides)
        elif script := re.match(r"python (\S+)", line):
            assert (ROOT / script[1]).is_file()


@pytest.mark.parametrize("name", ["start.md", "train.md", "reward.md", "watch.md", "reference/judge.md"])
def test_configs_are_accepted(name, tmp_path):
    (code,) = blocks(ROOT / "docs" / name, "yaml")
    (tmp_path / "run.yaml").write_text(code)
    load_config(tmp_path / "run.yaml", ["--model_name_or_path", "model", "--dataset_name", "problems.jsonl"])


@pytest.mark.parametrize("name", ["options.md", "commands.md"])
def test_the_generated_reference_is_current(name):
    folder = ROOT / "docs" / "reference"
    write = runpy.run_path(str(folder / "generate.py"))["PAGES"][name]
    assert (folder / name).read_text() == write(), "Run `make reference`."


def test_the_verifier_example_grades_chat_and_its_config_is_accepted(tmp_path, monkeypatch):
    page = ROOT / "docs" / "tasks.md"
    (tmp_path / "my_tests.py").write_text(blocks(page, "python")[0])
    (tmp_path / "run.yaml").write_text(blocks(page, "yaml")[0])
    monkeypatch.chdir(tmp_path)
    assert load_config("run.yaml").reward.correctness == "my_tests.matches"
    replies = [
        [{"role": "assistant", "content": text}] for text in ("<answer>19..4</answer>", "<answer>(1</answer>", "")
    ]
    assert runpy.run_path("my_tests.py")["matches"](replies, [["19994"]] * 3) == [1, 0, 0]


@pytest.mark.slow
def test_the_plugin_example_trains_by_config(tmp_path):
    page = ROOT / "docs" / "reference" / "extending.md"
    (tmp_path / "my_plugin.py").write_text(blocks(page, "python")[0])
    rows = [f'{{"prompt": "What is {n}*2+3?", "answer": "{n * 2 + 3}"}}' for n in range(2, 8)]
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    settings = yaml.safe_load(blocks(page, "yaml")[0])
    config = tiny_config(tmp_path / "run", dataset_name=str(tmp_path / "rows.jsonl"), **settings)
    subprocess.run([sys.executable, "-m", "liftrl.scripts", "train", config], cwd=tmp_path.parent, check=True)
    assert "lift/term/brevity" in read_rows(tmp_path / "run/train_log.jsonl")[0]
    assert "checks_its_work" in read_rows(tmp_path / "run/drift.jsonl")[0]["behaviors"]
    assert {row["task"] for row in read_rows(tmp_path / "run/held_out.jsonl")} == {"anagram"}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", text).lower().replace(" ", "-") for text in headings]
