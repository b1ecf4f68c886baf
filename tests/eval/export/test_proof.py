"""An export, and any model that is loaded from a checkpoint, is the trained model or an error."""

import json
import random
import shutil
import string
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import torch
import trl
from live_runs import IDS, ROWS, LiveRun, logits, lora
from peft import get_peft_model
from safetensors.torch import load_file, save_file
from stored_runs import edit_json
from transformers import (
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    BitsAndBytesConfig,
    GenerationConfig,
    Idefics3Config,
    Idefics3ForConditionalGeneration,
    Idefics3ImageProcessorPil,
    Idefics3Processor,
)
from transformers.utils import chat_template_utils

from liftrl.eval import DriftCallback
from liftrl.eval.export import export, weights
from liftrl.eval.generate import generate
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.fingerprint import measure
from liftrl.rewards.base.fingerprint.record import FINGERPRINT_FILE, read_fingerprint
from liftrl.scripts.main import main
from liftrl.train import Reconsider
from liftrl.train.sampling.models import load_model
from liftrl.train.sampling.trained import require_servable

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
TEMPLATES = Path(trl.__file__).with_name("chat_templates")
HELD_OUT = [{"prompt": [{"role": "user", "content": "What is 8*14+2?"}], "answer": "114"}]
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512, "rope_theta": 10000.0}


@pytest.fixture
def live(tmp_path):
    return LiveRun(tmp_path)


def exported(live, **options):
    model = AutoModelForCausalLM.from_pretrained(export(live.run, live.out, **options))
    assert "This export was verified" in card(live)
    return model


def card(live):
    return (live.out / "README.md").read_text()


def assert_same(model, trained, ids=IDS):
    torch.testing.assert_close(logits(model, ids), logits(trained, ids), atol=2e-4, rtol=0)


def with_sft_merged(model, size):
    adapted = get_peft_model(model, lora(target_modules=["down_proj"], lora_alpha=size, init_lora_weights=False))
    merged = adapted.merge_and_unload()
    vars(merged).pop("peft_config", None)
    return merged


@pytest.mark.parametrize("adapter", [None, lora()], ids=["full", "lora"])
def test_checkpoints_and_saved_models_export_as_the_live_model(live, adapter):
    trainer = live.trainer(peft_config=adapter, learning_rate=0.01)
    trainer.train()
    assert_same(exported(live), trainer.model)
    assert (logits(trainer.model) - logits(live.load_start())).abs().max() > 0.05
    trainer.save_model(live.folder / "alone")
    assert read_fingerprint(live.folder / "alone") == read_fingerprint(live.run / "checkpoint-1")
    assert_same(AutoModelForCausalLM.from_pretrained(export(live.folder / "alone", live.folder / "b")), trainer.model)
    require_servable(live.run / "checkpoint-1", str(live.start))


@pytest.mark.slow
@pytest.mark.parametrize("foot", ["reward", "callback"])
def test_the_stock_trainer_keeps_a_fingerprint_too(live, foot):
    drift = {"reward_funcs": [lambda completions, **_: [0.0, 1.0]], "callbacks": [DriftCallback(HELD_OUT, samples=1)]}
    trained = live.train(None, lora(), trl.GRPOTrainer, drift if foot == "callback" else None)
    assert_same(exported(live), trained)


def test_taking_a_fingerprint_changes_no_training(live):
    def trained(**args):
        model = live.train(None, lora(lora_dropout=0.5), max_steps=3, gradient_checkpointing=True, **args)
        modes = [module.training for module in model.modules()]
        return logits(model).tolist(), modes, torch.rand(1).item(), random.random(), np.random.rand()

    assert trained() == trained(save_strategy="no")


def test_a_fingerprint_is_small_and_holds_no_path_token_or_problem(live):
    live.train(None, lora(), model_init_kwargs={"token": "hf_secret"}, hub_token="hf_secret")
    text = (live.run / "checkpoint-1" / FINGERPRINT_FILE).read_text()
    assert len(text) < 20_000 and not [word for word in (str(live.folder), "hf_secret", "9*14") if word in text]


def test_a_fingerprint_that_cannot_be_taken_costs_no_checkpoint_and_leaves_no_stale_one(live, monkeypatch, caplog):
    trainer = live.trainer()
    trainer.save_model(live.run / "checkpoint-1")
    monkeypatch.setattr(measure, "measure_logits", lambda *_: 1 / 0)
    trainer.train()
    assert "has no fingerprint (ZeroDivisionError" in caplog.text
    export(live.run, live.out)
    assert "was not verified" in card(live)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "size"), [("float32", 4), ("float32", 0.001), ("bfloat16", 0.1)])
def test_a_base_that_was_changed_in_memory_is_refused_until_it_is_named(live, dtype, size):
    live.save_start(dtype=dtype)
    base = with_sft_merged(live.load_start(), size)
    base.save_pretrained(live.folder / "sft")
    trained = live.train(base, lora())
    message = r"other values in model\.layers\.0\.mlp\.down_proj\.weight\..*--base_model"
    with pytest.raises(InputError, match=message):
        export(live.run, live.out)
    with pytest.raises(InputError, match=message):
        generate(live.run, ["Why?"])
    with pytest.raises(InputError, match="vLLM would put"):
        require_servable(live.run / "checkpoint-1", str(live.start))
    assert not live.out.exists()
    assert_same(exported(live, base_model=str(live.folder / "sft"), dtype="float32"), trained.float())


@pytest.mark.slow
@pytest.mark.parametrize("command", ["track", "study", "probe"])
def test_no_command_takes_another_model_for_the_trained_one(live, command, capsys):
    problems = [{"prompt": f"What is {n}+1?", "answer": str(n + 1)} for n in range(2)]
    live.train(with_sft_merged(live.load_start(), 4), lora(), own={"callbacks": [DriftCallback(problems, samples=2)]})
    traces = live.folder / "traces.jsonl"
    rows = [{"prompt": f"Is {n} odd?", "completion": "<answer>1</answer>", "answer": n % 2} for n in range(60)]
    traces.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert main([command, str(live.run), *([str(traces)] if command == "probe" else [])]) == 2
    assert "is not the model that was trained" in capsys.readouterr().err
    assert not list(live.run.glob("track/*/traces/*"))  # Not even the baseline.


@pytest.mark.slow
@pytest.mark.parametrize("override", [{"rope_parameters": YARN}, {"sliding_window": 50}], ids=str)
def test_a_config_override_is_kept(live, override):
    live.save_start("mistral")
    trained = live.train(None, lora(), model_init_kwargs=override)
    checkpoint = live.run / "checkpoint-1"
    assert_same(exported(live), trained)
    assert_same(load_model(checkpoint)[0], trained)
    assert_same(load_model(live.start, live.start, start_of=checkpoint)[0], live.load_start(**override))
    with pytest.raises(InputError, match=f"training changed its {next(iter(override))}"):
        require_servable(checkpoint, str(live.start))


@pytest.mark.slow
@pytest.mark.parametrize("start", ["pissa_niter_4", "pissa", "olora"])
def test_an_adapter_that_was_taken_out_of_its_base_exports_as_trained(live, start):
    trained = live.train(None, lora(init_lora_weights=start))
    assert_same(exported(live), trained)


def test_a_random_start_that_cannot_be_repeated_needs_the_base_that_it_left(live):
    torch.manual_seed(7)
    trained = live.train(get_peft_model(live.load_start(), lora(init_lora_weights="pissa_niter_1")))
    with pytest.raises(InputError, match=r"pissa_niter_1.*unload\(\)"):
        export(live.run, live.out)
    expected = logits(trained)
    trained.unload().save_pretrained(live.folder / "rest")
    model = exported(live, base_model=str(live.folder / "rest"))
    torch.testing.assert_close(logits(model), expected, atol=2e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("adapter", [None, lora()], ids=["full", "lora"])
@pytest.mark.parametrize("kind", ["named", "one more layer"])
def test_a_draft_head_is_carried_over(live, adapter, kind, caplog):
    live.save_start(**{"mtp_num_hidden_layers" if kind == "named" else "num_nextn_predict_layers": 1})
    head = {"mtp.fc.weight" if kind == "named" else "model.layers.1.eh_proj.weight": torch.randn(4, 4)}
    file = live.start / "model.safetensors"
    save_file(load_file(file) | head, file, metadata={"format": "pt"})
    live.train(None, adapter)
    if adapter is None:  # Nothing in such a run names a local start model.
        export(live.run, live.folder / "without")
        assert "lacks its multi-token prediction head" in caplog.text
    exported(live, base_model=None if adapter else str(live.start))
    found = {name: weight for each in live.out.glob("*.safetensors") for name, weight in load_file(each).items()}
    assert found.keys() == load_file(file).keys() and all(found[name].equal(head[name]) for name in head)
    assert json.loads((live.out / "model.safetensors.index.json").read_text())["weight_map"].keys() == found.keys()


@pytest.mark.slow
@pytest.mark.parametrize("saved", [["embed_tokens", "lm_head"], None], ids=["trained", "frozen"])
@pytest.mark.parametrize("spare", [16, 0], ids=["spare rows", "resized"])
def test_added_tokens_are_kept(live, spare, saved):
    live.save_start(vocab_size=len(live.tokenizer) + spare)
    model = live.load_start()
    live.tokenizer.add_tokens(["<plan>", "</plan>"])
    if not spare:
        model.resize_token_embeddings(len(live.tokenizer), mean_resizing=False)
    trained, ids = live.train(model, lora(modules_to_save=saved)), live.tokenizer.encode("<plan></plan>")
    assert_same(exported(live), trained, torch.tensor([ids]))
    assert AutoTokenizer.from_pretrained(live.out).encode("<plan></plan>") == ids and len(ids) == 2


def test_a_changed_end_token_is_kept(live):
    end, live.tokenizer.eos_token = live.tokenizer.eos_token, live.tokenizer.unk_token
    live.save_start()
    live.tokenizer.eos_token = end
    live.train(None, lora())
    assert live.tokenizer.eos_token_id in exported(live).generation_config.eos_token_id
    assert AutoTokenizer.from_pretrained(live.out).eos_token == end


@pytest.mark.slow
@pytest.mark.parametrize("evaluated", [True, False])
def test_the_trainers_chat_template_kwargs_are_built_in_and_used(live, evaluated, monkeypatch):
    live.tokenizer.chat_template = (TEMPLATES / "qwen3.jinja").read_text()
    own = {"callbacks": [DriftCallback(HELD_OUT, samples=1)]} if evaluated else None
    live.train(own=own, chat_template_kwargs={"enable_thinking": False})
    exported(live)
    plain = {"conversation": ROWS[0]["prompt"], "tokenize": False, "add_generation_prompt": True}
    text = AutoTokenizer.from_pretrained(live.out).apply_chat_template(**plain)
    assert text == live.tokenizer.apply_chat_template(**plain, enable_thinking=False)
    assert text != live.tokenizer.apply_chat_template(**plain)
    told = generate(live.run, ["Why?"], chat_template_kwargs={"enable_thinking": False}).rows[0]["settings"]["tokens"]
    assert [generate(model, ["Why?"]).rows[0]["settings"]["tokens"] for model in (live.run, live.out)] == [told] * 2


def test_a_template_that_writes_the_date_passes_on_a_later_day(live, monkeypatch):
    live.tokenizer.chat_template = "{{ strftime_now('%d %b %Y') }}" + live.tokenizer.chat_template
    live.train()
    monkeypatch.setattr(chat_template_utils, "datetime", type("Later", (), {"now": lambda: datetime(2099, 5, 5)}))
    assert "2099" in live.tokenizer.apply_chat_template(ROWS[0]["prompt"], tokenize=False)
    exported(live)


def test_a_small_update_is_not_rounded_away(live, caplog):
    live.save_start(dtype="bfloat16")
    trained = live.train(None, lora(), model_init_kwargs={"dtype": "bfloat16"}, learning_rate=1e-4).float()
    update = logits(trained) - logits(live.load_start(dtype="float32"))
    model = exported(live)
    assert model.dtype == torch.float32 and "--dtype float32" in card(live)
    assert (logits(model) - logits(trained)).norm() < 0.05 * update.norm()
    shutil.rmtree(live.out)
    assert exported(live, dtype="bfloat16").dtype == torch.bfloat16
    assert "--dtype float32 keeps them" in caplog.text and "Rounding the weights to bfloat16 lost" in card(live)


def test_a_large_update_keeps_the_trained_dtype(live):
    live.save_start(dtype="bfloat16")
    live.train(None, lora(), model_init_kwargs={"dtype": "bfloat16"}, learning_rate=0.3)
    assert exported(live).dtype == torch.bfloat16


def test_a_run_under_autocast_passes(live):
    trained = live.train(bf16=True)
    assert read_fingerprint(live.run / "checkpoint-1").logits.precision == "bfloat16"
    torch.testing.assert_close(exported(live).state_dict(), trained.state_dict(), atol=0, rtol=0)


def test_qlora_is_merged_into_the_weights_that_it_was_trained_on(live):
    pytest.importorskip("bitsandbytes")
    quantized = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    trained = live.train(live.load_start(quantization_config=quantized, device_map={"": "cpu"}), lora())
    with torch.no_grad():
        expected = trained.train()(input_ids=IDS).logits
    for model in (exported(live), load_model(live.run / "checkpoint-1")[0]):
        assert (logits(model) - expected).norm() < 0.02 * (logits(live.load_start()) - expected).norm()


@pytest.mark.slow
@pytest.mark.parametrize("whole_processor", [True, False])
def test_a_vision_model_is_verified(live, whole_processor):
    size, template = {"longest_edge": 16}, (TEMPLATES / "idefics3.jinja").read_text()
    pictures = Idefics3ImageProcessorPil(size=size, max_image_size=size, do_image_splitting=False)
    processor = Idefics3Processor(pictures, live.tokenizer, image_seq_len=4, chat_template=template)
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = Idefics3Config(
        vision_config={**vision, "image_size": 16, "patch_size": 4},
        text_config={**live.load_start().config.to_dict(), "vocab_size": len(live.tokenizer)},
        image_token_id=live.tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=live.tokenizer.pad_token_id,
    )
    shutil.rmtree(live.start)
    for part in (Idefics3ForConditionalGeneration(config), processor):
        part.save_pretrained(live.start)
    trained = live.train(None, lora(), own={"processing_class": processor} if whole_processor else None)
    assert_same(AutoModelForImageTextToText.from_pretrained(export(live.run, live.out)), trained)
    assert "This export was verified" in card(live)


def test_a_checkpoint_that_was_edited_is_refused(live):
    live.train()
    checkpoint = live.run / "checkpoint-1"
    template = (checkpoint / "chat_template.jinja").read_text()
    (checkpoint / "chat_template.jinja").write_text("Hello. " + template)
    with pytest.raises(InputError, match=r"its chat template gives 'Hello\. "):
        export(live.run, live.out)
    (checkpoint / "chat_template.jinja").write_text(template)
    edit_json(checkpoint / "config.json", lambda config: config.update(rope_parameters=YARN))
    with pytest.raises(InputError, match="its logits on a fixed prompt are off"):
        export(live.run, live.out)
    edit_json(checkpoint / FINGERPRINT_FILE, lambda stored: stored.pop("logits"))
    with pytest.raises(InputError, match="is damaged"):
        export(live.run, live.out)
    assert not live.out.exists()


def test_the_proof_is_of_the_files_that_were_written(live, monkeypatch):
    live.train(None, lora())

    def spoil(_start, _config, folder, _revision):
        edit_json(folder / "config.json", lambda config: config.update(rms_norm_eps=1.0))

    monkeypatch.setattr(weights, "keep_draft_head", spoil)
    with pytest.raises(InputError, match="once it is saved and loaded again, its logits"):
        export(live.run, live.out)
    assert not live.out.exists()


def test_the_export_samples_as_the_run_did_and_not_as_its_base(live):
    GenerationConfig(do_sample=True, typical_p=0.3, top_k=5, eos_token_id=1).save_pretrained(live.start)
    live.train(None, lora(), top_p=0.5, temperature=0.7, repetition_penalty=1.1, generation_kwargs={"min_p": 0.2})
    config = exported(live).generation_config
    assert (config.top_p, config.min_p, config.repetition_penalty, config.temperature) == (0.5, 0.2, 1.1, 0.7)
    assert (config.typical_p, config.top_k, config.max_new_tokens) == (None, 0, 4)
    assert "temperature 0.7, with `top_p=0.5`, `min_p=0.2`, `repetition_penalty=1.1`," in card(live)


def test_a_run_with_tools_is_exported_but_not_sampled_without_them(live):
    live.train()
    edit_json(live.run / "checkpoint-1" / FINGERPRINT_FILE, lambda stored: stored.update(tools=True))
    exported(live)
    assert "trained with tools" in card(live)
    for model in (live.run, live.out):
        with pytest.raises(InputError, match="trained with tools"):
            generate(model, ["Why?"])


def test_a_token_row_that_was_changed_in_memory_is_not_lost(live):
    model = live.load_start()
    with torch.no_grad():
        model.get_input_embeddings().weight[70] = model.get_input_embeddings().weight.mean(0)
    live.train(model, lora(), bf16=True)
    with pytest.raises(InputError, match=r"other values in model\.embed_tokens"):
        export(live.run, live.out)


def test_a_second_active_adapter_is_not_dropped(live):
    model = get_peft_model(live.load_start(), lora())
    model.add_adapter("sft", lora(init_lora_weights=False))
    model.base_model.set_adapter(["sft", "default"])
    live.train(model, bf16=True)
    with pytest.raises(InputError, match="several adapters active"):
        export(live.run, live.out)


def test_the_card_says_that_a_full_fine_tune_was_rounded(live):
    live.train()
    export(live.run, live.out, dtype="bfloat16")
    assert "trained in float32 and rounded to bfloat16" in " ".join(card(live).split())


@pytest.mark.slow
def test_a_runs_stop_strings_outlive_it(live):
    stops = [*string.ascii_letters, *string.digits, *string.punctuation]
    live.train(own={"rollout_func": Reconsider(mode="off")}, generation_kwargs={"stop_strings": stops})
    exported(live).generate(IDS)
    rows = generate(live.out, ["What is 2+2?"] * 4, max_tokens=50).rows
    assert max(row["attempts"][0]["tokens"] for row in rows) < 8
