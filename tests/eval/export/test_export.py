import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import trl
from PIL import Image
from recipes import read_rows
from stored_runs import edit_json, stored_run, with_adapter
from transformers import (
    AutoModelForCausalLM,
    AutoProcessor,
    AutoTokenizer,
    Idefics3Config,
    Idefics3ForConditionalGeneration,
    Idefics3ImageProcessorPil,
    Idefics3Processor,
)

from liftrl.eval.export import export, folder
from liftrl.eval.export.chat_template import build_prompt_in
from liftrl.eval.generate import generate
from liftrl.eval.runs.saved.profile import Prompting, read_profile
from liftrl.rewards.base.atomic import write_json, write_jsonl
from liftrl.rewards.base.errors import InputError
from liftrl.scripts.main import main
from liftrl.train.lab.model import lab_model, lab_tokenizer
from liftrl.train.prompts import SYSTEM_PROMPT
from liftrl.train.sampling.codec import Codec

QUESTIONS = [f"What is {n}*4+21?" for n in range(2, 8)]
LATER_KEYS = ("filters", "chat_template_kwargs", "tools", "correctness")
IDS = torch.arange(6, 40)[None]
AWKWARD = "Say ``` {{ 7 * 7 }} {% raw %} 'it' \"so\" \\n\n# é 🙂"


@pytest.fixture
def run(tmp_path):
    return stored_run(tmp_path / "stored")


def answers(model, **options):
    rows = generate(model, QUESTIONS, **options).rows
    return [
        (row["prompt"], row["completion"], row["confidence"], row["abstained"], row["settings"]["gate"]) for row in rows
    ]


def card_snippet(model, monkeypatch):
    """Run the card's Python in the model's folder, and give what it made."""
    monkeypatch.chdir(model)
    code, made = re.search(r"```python\n(.*?)```", (model / "README.md").read_text(), re.DOTALL)[1], {}
    torch.manual_seed(0)
    exec(code.replace("YOUR QUESTION", QUESTIONS[0]), made)
    return made


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_an_export_of_a_moved_run_answers_as_the_run_did_once_that_is_gone(tmp_path, version, monkeypatch, capsys):
    with_adapter(first := stored_run(tmp_path / "stored", version, model_name_or_path=str(tmp_path / "start")))
    run = first.rename(tmp_path / "moved")
    asked = ({}, {"samples": 2, "target_error": 0.97})
    before = [answers(run, **options) for options in asked]
    accuracy = read_rows(run / "drift.jsonl")[-1]["accuracy"]
    assert main(["export", str(run), "-o", str(tmp_path / "a/b")]) == 0
    shutil.rmtree(run)
    model = (tmp_path / "a/b").rename(tmp_path / "elsewhere")
    assert not list((tmp_path / "a").iterdir())

    assert [answers(model, **options) for options in asked] == before and before[0][0][-1] is not None
    assert not [file.name for file in model.iterdir() if str(tmp_path).encode() in file.read_bytes()]
    assert len({file.stat().st_mode for file in model.iterdir()}) == 1
    assert f"| Accuracy | {accuracy:.1%} |" in (model / "README.md").read_text()
    card_snippet(model, monkeypatch)
    assert "</confidence>" in capsys.readouterr().out


@pytest.mark.parametrize("version", [1, 2])
def test_what_an_earlier_release_stored_keeps_its_gate_and_exports_unverified(tmp_path, version):
    run = stored_run(tmp_path / "stored", version, reconsider={})  # Then, no mode meant the top fifth of entropies.
    state = json.loads((run / "checkpoint-4/trainer_state.json").read_text())["stateful_callbacks"]
    top_fifth = [(pytest.approx(np.quantile(state["liftrl.reconsider"]["buffer"], 0.8)), None)]
    study = {"sampling": {"temperature": 1.0}, "recommendation": {"config": {"reconsider": {"mode": "always"}}}}
    write_json(run / "study/study.json", {"format_version": version, **study})
    write_jsonl(run / "study/study_traces.jsonl", [{"entropy": 0.5}])
    model = export(run, tmp_path / "model")
    assert "This export was not verified" in (model / "README.md").read_text()

    def as_then(stored):
        for record, key in ((stored["held_out"], "filters"), *((stored, key) for key in LATER_KEYS)):
            del record[key]
        stored["format_version"] = version

    now = read_profile(model)
    edit_json(model / "liftrl.json", as_then)
    assert read_profile(model) == now
    assert (now.run_gate.ranges, now.study_gate.ranges) == (top_fifth, [(-1, None)])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize(
    "lora",
    [
        {"use_dora": True},
        {"tied": True},
        {"tied": True, "target_modules": ["lm_head"]},
        {"tied": True, "target_modules": ["embed_tokens"]},
        {"tied": True, "modules_to_save": ["lm_head"]},
        {"tied": True, "modules_to_save": ["embed_tokens"]},
    ],
    ids=str,
)
def test_merged_weights_give_the_logits_of_the_adapter(run, tmp_path, lora):
    adapted = with_adapter(run, **lora)
    merged = AutoModelForCausalLM.from_pretrained(export(run, tmp_path / "model"))
    assert torch.allclose(merged(IDS).logits, adapted(IDS).logits, atol=1e-4)
    assert not torch.allclose(
        merged(IDS).logits, AutoModelForCausalLM.from_pretrained(run / "base")(IDS).logits, atol=1e-2
    )
    assert merged.config.tie_word_embeddings == (lora == {"tied": True})


def test_rounding_a_merge_is_said(run, tmp_path, caplog):
    with_adapter(run)
    assert AutoModelForCausalLM.from_pretrained(export(run, tmp_path / "m", dtype="bfloat16")).dtype == torch.bfloat16
    assert "--dtype float32 keeps them" in caplog.text


@pytest.mark.parametrize("deleted", ["checkpoint-*", "checkpoint-4"])
def test_a_finished_run_exports_once_its_checkpoints_are_deleted(run, tmp_path, caplog, deleted):
    for checkpoint in run.glob(deleted):
        shutil.rmtree(checkpoint)
    model = export(run, tmp_path / "model")
    logits = [AutoModelForCausalLM.from_pretrained(each)(IDS).logits for each in (model, run / "final")]
    assert torch.equal(*logits)
    assert read_profile(model).run_gate is None and "no checkpoint to say where its gate stood" in caplog.text


def test_a_checkpoint_comes_with_its_own_weights_figures_and_gate(run, tmp_path):
    early, last = export(run / "checkpoint-2", tmp_path / "early"), export(run / "final", tmp_path / "last")
    logits = [AutoModelForCausalLM.from_pretrained(each)(IDS).logits for each in (early, run / "checkpoint-2", last)]
    assert torch.equal(logits[0], logits[1]) and not torch.equal(logits[0], logits[2])
    for model, step in ((early, 2), (last, 4)):
        stated = [row["annotation"]["confidence"] for row in read_rows(run / f"traces/step-00000{step}.jsonl")]
        assert [each.confidence for problem in read_profile(model).held_out.problems for each in problem] == stated
    assert read_profile(early).run_gate.ranges != read_profile(last).run_gate.ranges


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{"system_prompt": AWKWARD}, {"prompt_template": AWKWARD + "{prompt} = "}])
def test_a_bare_question_gets_the_prompt_of_the_run_unless_liftrl_is_told_otherwise(tmp_path, keys):
    run = stored_run(tmp_path / "stored", **keys)
    model = export(run, tmp_path / "model")
    chat = AutoTokenizer.from_pretrained(model).apply_chat_template
    text = chat([{"role": "user", "content": "Why?"}], tokenize=False, add_generation_prompt=True)
    card = (model / "README.md").read_text()
    if "system_prompt" in keys:
        assert text == f"<|system|>{AWKWARD}<|user|>Why?<|assistant|>"
        assert chat([{"role": "system", "content": "Mine."}], tokenize=False) == "<|system|>Mine."
        assert f"````text\n{AWKWARD}\n````" in card
    else:
        assert text == f"{AWKWARD}Why? = "
        assert json.dumps(keys["prompt_template"], ensure_ascii=False) in card
    for options in ({}, {"system_prompt": "none"}, {"system_prompt": "Mine."}):
        options |= {"max_tokens": 8, "gate": "off"}
        assert answers(model, **options) == answers(run, **options)


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "llama3", "gemma3", "gptoss", "phi3", "deepseekv3"])
@pytest.mark.parametrize("template", [None, "Q: {prompt}\n"])
def test_the_prompt_goes_into_the_chat_templates_of_real_models(name, template):
    tokenizer = lab_tokenizer()
    tokenizer.bos_token = "<|pad|>"
    tokenizer.chat_template = Path(trl.__file__).with_name("chat_templates").joinpath(f"{name}.jinja").read_text()
    prompting = Prompting(SYSTEM_PROMPT, template, {"enable_thinking": False})
    codec = Codec(tokenizer, prompting.chat_template_kwargs)
    trained = codec.encode(prompting.apply("Why?", chats=True)).ids
    assert build_prompt_in(codec, prompting)
    assert Codec(tokenizer).encode([{"role": "user", "content": "Why?"}]).ids == trained


def test_a_trainer_of_the_users_own_gives_its_prompt_by_its_evaluations_or_by_a_flag(run, tmp_path, caplog):
    (run / "run.json").unlink()
    assert read_profile(export(run, tmp_path / "evaluated")).prompting == Prompting(None)
    shutil.rmtree(run / "traces")
    assert "does not record its prompt" in (export(run, tmp_path / "unknown") / "README.md").read_text()
    assert "Give it with --system_prompt" in caplog.text
    alone = (run / "final").rename(tmp_path / "saved")
    assert SYSTEM_PROMPT in (export(alone, tmp_path / "told", system_prompt="default") / "README.md").read_text()


@pytest.mark.slow
def test_a_vision_model_keeps_its_processor_settings_and_sees_pictures(run, tmp_path):
    tokenizer, size = lab_tokenizer(), {"longest_edge": 16}
    template = Path(trl.__file__).with_name("chat_templates").joinpath("idefics3.jinja").read_text()
    pictures = Idefics3ImageProcessorPil(size=size, max_image_size=size, do_image_splitting=False)
    processor = Idefics3Processor(pictures, tokenizer, image_seq_len=4, chat_template=template)
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = Idefics3Config(
        vision_config={**vision, "image_size": 16, "patch_size": 4},
        text_config=lab_model(tokenizer, width=32, layers=1).config.to_dict(),
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.pad_token_id,
        initializer_range=0.2,
    )
    shutil.rmtree(run / "final")
    for part in (Idefics3ForConditionalGeneration(config), processor):
        part.save_pretrained(run / "final")
    keys = {"system_prompt": "Look.", "processor_kwargs": {"image_mean": [2.0, 2.0, 2.0]}}
    edit_json(run / "run.json", lambda record: record["config"].update(keys))
    model = export(run, tmp_path / "model")

    loaded = AutoProcessor.from_pretrained(model)
    assert list(loaded.image_processor.image_mean) == [2, 2, 2]
    assert "Look." in loaded.apply_chat_template([{"role": "user", "content": [{"type": "text", "text": "Why?"}]}])
    problems = [{"prompt": "Colour?", "image": Image.new("RGB", (16, 16), name)} for name in ("red", "blue")]
    red, blue, *exported = (
        row["attempts"] for each in (run, model) for row in generate(each, problems, max_tokens=2).rows
    )
    assert [red, blue] == exported and red[0]["entropy"] != blue[0]["entropy"]


def test_an_export_on_the_hub_is_prompted_as_its_folder_is(tmp_path, monkeypatch):
    repo, commit = tmp_path / "hub/models--me--sums", "a" * 40
    model = export(stored_run(tmp_path / "stored", system_prompt="Mine."), repo / "snapshots" / commit)
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert answers("me/sums", max_tokens=2, gate="off") == answers(model, max_tokens=2, gate="off")
    (model / "liftrl.json").unlink()
    assert answers("me/sums", max_tokens=2)[0][0][0]["content"] == SYSTEM_PROMPT


def test_an_export_never_takes_the_place_of_anything(run, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("keep")
    for target in (tmp_path / "mine", tmp_path / "mine/notes.txt", run, run / "final"):
        with pytest.raises(InputError, match="exists already"):
            export(run, target)
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["keep"]


def test_a_failed_export_leaves_nothing_and_a_killed_one_is_cleared(run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(folder, "model_card", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            export(run, tmp_path / "out/model")
    assert not list((tmp_path / "out").iterdir())
    (tmp_path / "out/.model.partial/model").mkdir(parents=True)
    (tmp_path / "out/.model.partial/model/stale.safetensors").touch()
    (tmp_path / "out/model").mkdir()
    assert not list(export(run, tmp_path / "out/model").glob("stale*"))
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["model"]


def test_what_cannot_be_exported_is_named_with_a_way_on(run, tmp_path):
    def refused(source, message, **options):
        with pytest.raises(InputError, match=message):
            export(source, tmp_path / "model", **options)
        assert not (tmp_path / "model").exists()

    refused(export(run, tmp_path / "once"), "an export already")
    refused(tmp_path / "nowhere", "not a run's folder")
    refused(run, "records how it was prompted", system_prompt="Another.")
    with_adapter(run)
    shutil.rmtree(run / "base")
    refused(run, "warmed-up model .* is missing")
    (run / "final/adapter_model.safetensors").write_bytes(b"torn")
    refused(run, "adapter_model.safetensors is damaged")
    edit_json(run / "run.json", lambda record: record.update(status="running"))
    (run / "checkpoint-4/model.safetensors").write_bytes(b"torn")
    refused(run, "has not finished.* export its last checkpoint, .*checkpoint-2")
    refused(run / "checkpoint-4", "model.safetensors is cut short")


@pytest.mark.parametrize(("change", "message"), [({"format_version": 99}, "newer"), ({"max_tokens": "x"}, "damaged")])
def test_a_profile_that_cannot_be_trusted_is_refused(run, tmp_path, change, message):
    edit_json(export(run, tmp_path / "model") / "liftrl.json", lambda stored: stored.update(change))
    with pytest.raises(InputError, match=message):
        generate(tmp_path / "model", QUESTIONS)
