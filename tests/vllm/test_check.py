import vllm_torch_kernels
from cpu_engine import colocate_on_cpu
from shrunk_recipe import shrunk

from liftrl.eval.check.run import check_config


def test_check_names_the_arm_whose_update_a_bfloat16_engine_would_round_away(tmp_path, monkeypatch):
    monkeypatch.setitem(vllm_torch_kernels.ENGINE_ARGS, "dtype", "bfloat16")
    colocate_on_cpu()
    test = tmp_path / "rates.yaml"
    test.write_text("base: qwen-lora-colocate\narms: {slow: {learning_rate: 1.0e-7}, quick: {learning_rate: 1.0e-2}}")
    words = [*shrunk(tmp_path), "--vllm_max_model_length", "256", "--warmup.steps", "0", "--dtype", "bfloat16"]
    [warning] = [text for text in check_config(test, words, groups=1).warnings if "rounded-away" in text]
    assert warning.startswith("slow: ")
