import re

import pytest
import torch
from peft import LoraConfig, get_peft_model

from liftrl.eval.check.rounding import rounding_warning, surviving_share
from liftrl.train.lab.model import lab_model, lab_tokenizer


def model_of(lora, dtype=torch.bfloat16):
    """Its weights start as 16-bit numbers, as a published model's do."""
    torch.manual_seed(0)
    model = lab_model(lab_tokenizer(), width=128, layers=1).to(torch.bfloat16).to(dtype)
    return get_peft_model(model, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")) if lora else model


@pytest.mark.parametrize("rate", [1e-6, 1e-5, 1e-4])
def test_the_estimate_is_near_what_survives_of_adams_real_update(rate):
    model = model_of(lora=True)
    optimizer = torch.optim.Adam(trained := [weight for weight in model.parameters() if weight.requires_grad], rate)
    estimate = surviving_share(model, rate, 30, torch.bfloat16)
    for _ in range(30):
        for weight in trained:
            weight.grad = torch.randn_like(weight)
        optimizer.step()
    layer = model.get_base_model().model.layers[0].mlp.up_proj
    update, start = layer.get_delta_weight("default").detach(), layer.weight.float()
    survived = (update * ((start + update).bfloat16().float() - start)).sum() / update.square().sum()
    assert estimate == pytest.approx(survived.item(), abs=0.1)


@pytest.mark.parametrize(("lora", "dtype"), [(True, torch.bfloat16), (True, torch.float32), (False, torch.float32)])
def test_a_small_rate_is_warned_of_and_the_rate_that_is_advised_is_not(lora, dtype):
    model = model_of(lora, dtype)
    warning = rounding_warning(model, 1e-6, 100, torch.bfloat16)
    assert "after 10 steps" in warning
    assert (
        rounding_warning(model, 1.05 * float(re.search(r"to (\S+) or more", warning)[1]), 100, torch.bfloat16) is None
    )


def test_nothing_is_lost_in_float32_unless_the_base_that_the_adapter_is_merged_into_has_16_bits():
    assert rounding_warning(model_of(True, torch.float32), 1e-6, 100, torch.float32) is None
    assert rounding_warning(model_of(True, torch.bfloat16), 1e-6, 100, torch.float32)
    assert rounding_warning(model_of(True), 0.0, 100, torch.bfloat16) is None
