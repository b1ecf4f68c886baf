"""Pictures reach the model in the drift evaluation, and again from the run folder."""

import numpy as np
import pytest
import torch
from datasets import Dataset
from PIL import Image
from recipes import read_rows, tiny_config
from tiny import tiny_args
from transformers import Idefics3Config, Idefics3ForConditionalGeneration, Idefics3ImageProcessorPil, Idefics3Processor
from trl import GRPOTrainer

from liftrl.eval.drift.callback import DriftCallback
from liftrl.eval.probe.hidden_states import read_states
from liftrl.eval.runs.files import read_traces
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.scoring.correctness import correctness_reward
from liftrl.scripts.main import main
from liftrl.train.lab.model import lab_model, lab_tokenizer
from liftrl.train.sampling.models import load_codec, load_model

TEMPLATE = (
    "{% for message in messages %}{% for part in message.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}{% endfor %}"
)
PROBLEMS = [
    {"prompt": [{"role": "user", "content": "Colour?"}], "image": Image.new("RGB", (16, 16), name), "answer": name}
    for name in ("red", "blue")
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    torch.manual_seed(0)
    tokenizer, size = lab_tokenizer(), {"longest_edge": 16}
    pictures = Idefics3ImageProcessorPil(size=size, max_image_size=size, do_image_splitting=False)
    processor = Idefics3Processor(pictures, tokenizer, image_seq_len=4, chat_template=TEMPLATE)
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = Idefics3Config(
        vision_config={**vision, "image_size": 16, "patch_size": 4},
        text_config=lab_model(tokenizer, width=64, layers=1).config.to_dict(),
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.pad_token_id,
        initializer_range=0.2,
    )
    for part in (Idefics3ForConditionalGeneration(config), processor):
        part.save_pretrained(folder / "base")
    GRPOTrainer(
        str(folder / "base"),
        reward_funcs=correctness_reward,
        args=tiny_args(folder, max_steps=1, max_completion_length=4, save_strategy="steps"),
        train_dataset=Dataset.from_list([{**PROBLEMS[0], "image": Image.new("RGB", (16, 16), "darkred")}] * 2),
        callbacks=[DriftCallback(PROBLEMS, samples=1, temperature=0)],
    ).train()
    return folder


@pytest.mark.slow
def test_track_sees_the_pictures_that_the_callback_saw(run):
    assert main(["track", str(run), "--base_model", str(run / "base"), "--report_to", "none"]) == 0
    during, after = ([row.entropy for row in read_traces(each, 0)] for each in (run, run / "track/temperature-0"))
    assert during[0] != pytest.approx(during[1], abs=1e-5)
    assert after == pytest.approx(during, abs=1e-5)


@pytest.mark.slow
def test_train_takes_pictures_through_both_passes_and_track_uses_its_processor_settings(run, tmp_path):
    settings = {"model_name_or_path": str(run / "base"), "dataset_name": "generated:pictures", "max_steps": 1}
    settings |= {"use_peft": True, "lora_target_modules": ["q_proj"], "max_completion_length": 4}
    settings |= {"reconsider": {"mode": "always", "max_tokens": 4}, "drift": {"problems": 2, "temperature": 0}}
    entropies = []
    for name, processor in (("plain", None), ("dark", {"image_mean": [2.0, 2.0, 2.0]})):
        assert main(["train", tiny_config(tmp_path / name, processor_kwargs=processor, **settings)]) == 0
        entropies.append(read_traces(tmp_path / name, 0)[0].entropy)
    assert read_rows(tmp_path / "dark/train_log.jsonl")[0]["reconsider/gate_rate"] == 1
    assert entropies[0] != pytest.approx(entropies[1], abs=1e-5)
    assert main(["track", str(tmp_path / "dark"), "--report_to", "none"]) == 0
    assert read_traces(tmp_path / "dark/track/temperature-0", 0)[0].entropy == pytest.approx(entropies[1], abs=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:A training log")
def test_completions_with_pictures_reach_wandb(run, tmp_path):
    settings = {"model_name_or_path": str(run / "base"), "dataset_name": "generated:pictures", "max_steps": 1}
    assert main(["train", tiny_config(tmp_path / "run", report_to="wandb", max_completion_length=4, **settings)]) == 0
    assert list(tmp_path.rglob("completions_*.table.json"))


def test_processor_settings_cannot_trust_remote_code(run):
    with pytest.raises(InputError, match="cannot hold trust_remote_code"):
        load_codec(str(run / "base"), None, None, {"trust_remote_code": True})


def test_probed_states_depend_on_the_picture(run):
    model, codec = load_model(run / "base")[0], load_codec(str(run / "base"), None)
    red, blue = (read_states(model, codec, row["prompt"], "red", [row["image"]], 8)[0] for row in PROBLEMS)
    assert np.array_equal(red[0], blue[0]) and not np.allclose(red[1], blue[1])
    assert main(["probe", str(run)]) == 0
