"""Real FSDP2 and ZeRO-3 on two CPU ranks: `python sharded_ranks.py STRATEGY MODEL FOLDER`.

Only accelerate's demand for a GPU is lifted. The sharding and the collectives are the real ones, over gloo. Each job
runs in a new pair of processes, forked from this one so that the imports are paid for once.
"""

import gc
import json
import os
import socket
import sys
from multiprocessing import connection, get_context
from pathlib import Path

import ranks
import recipes
import tiny
from accelerate.state import AcceleratorState, PartialState
from accelerate.utils import DistributedType
from datasets import Dataset
from interrupted import interrupted
from scripted import PROBLEM, scripted

import liftrl.eval.report
import liftrl.train.run.fine_tune  # noqa: F401
from liftrl.rewards import LiftReward
from liftrl.scripts.main import main
from liftrl.train import LiftGRPOTrainer

# As under `accelerate launch`, neither is told to save whole weights.
LAUNCHES = {
    "fsdp2": {
        "ACCELERATE_USE_FSDP": "true",
        "FSDP_VERSION": "2",
        "FSDP_AUTO_WRAP_POLICY": "TRANSFORMER_BASED_WRAP",
        "FSDP_RESHARD_AFTER_FORWARD": "true",
        "FSDP_CPU_RAM_EFFICIENT_LOADING": "false",
    },
    "zero3": {
        "DS_ACCELERATOR": "cpu",
        "ACCELERATE_USE_DEEPSPEED": "true",
        "ACCELERATE_DEEPSPEED_ZERO_STAGE": "3",
        "ACCELERATE_GRADIENT_ACCUMULATION_STEPS": "2",
        "ACCELERATE_GRADIENT_CLIPPING": "1.0",
    },
}
SETTINGS = {"fsdp2": {}, "zero3": {"use_cpu": False}}
SHARED = {"gradient_accumulation_steps": 2, "optim": "adamw_torch"}
STEPS = 2
STATES = ("liftrl.reconsider", "liftrl.lift_reward", "liftrl.credit")
PROGRESS = {"progress": {"batch_size": 4, "segments": 2}}
RUNS = {
    "full": {"reconsider": {"mode": "auto", "style": "rewind", "explore": 0.4, "max_tokens": 16}},
    # The buffer is one batch, so one rollout of each twelve is gated, and one rank has none.
    "lora": {
        "reconsider": {"quantile": 0.95, "buffer_size": 12, "max_tokens": 16},
        "use_peft": True,
        "lora_r": 4,
        "beta": 0.1,
    },
}


def scripted_run(model, folder, count, **settings):
    """The same rollouts on any number of ranks. The first rank has more second passes for `progress` to score."""
    # One micro-batch a step: the confidence loss depends a little on how a batch is split, and TRL splits by rank.
    whole = {**SHARED, "gradient_accumulation_steps": 1, "per_device_train_batch_size": 12 // count}
    if count > 1:  # Each sharded run has processes of its own.
        os.environ["ACCELERATE_GRADIENT_ACCUMULATION_STEPS"] = "1"
    args = tiny.tiny_args(folder, **whole, **settings)
    trainer = ranks.Recording(
        model,
        reward_funcs=LiftReward(scorers={"progress": {"batch_size": 3}}),
        args=args,
        train_dataset=Dataset.from_list([PROBLEM] * 3),
        rollout_func=scripted(ranks.SCRIPT),
    )
    trainer.train()
    weight = trainer.model.model.layers[0].mlp.up_proj.weight
    held = weight.ds_tensor if hasattr(weight, "ds_tensor") else getattr(weight, "_local_tensor", weight)
    return {
        "advantages": trainer.recorded,
        "norms": [row["grad_norm"] for row in trainer.state.log_history if "grad_norm" in row],
        "held": held.numel(),
    }


def train(config, *flags):
    """`liftrl train`, and what this rank's gate and reward ended with."""
    trainers, inner = [], LiftGRPOTrainer.train
    LiftGRPOTrainer.train = lambda self, **options: (trainers.append(self), inner(self, **options))[1]
    status = main(["train", config, *flags])
    states = trainers[0].state.stateful_callbacks if trainers else {}
    return {"status": status, "state": {key: states.get(key) for key in STATES}}


def allow_cpu(strategy):
    os.environ.update(LAUNCHES[strategy])
    if strategy == "zero3":
        sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None  # It takes minutes to compile.
        PartialState._prepare_backend = lambda *_, **__: ("gloo", DistributedType.MULTI_CPU)
        return
    initialise = AcceleratorState.__init__

    def with_fsdp(self, *args, **options):
        initialise(self, *args, **options)
        if (plugin := options.get("fsdp_plugin") or vars(self).get("fsdp_plugin")) is not None:
            self.distributed_type, self.fsdp_plugin = DistributedType.FSDP, plugin

    AcceleratorState.__init__ = with_fsdp


def on_two_ranks(strategy, results, job, *args, **options):
    """Run a job on each rank, and write what it returns to `results`-RANK.json."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "GLOO_SOCKET_IFNAME": "lo"}

    def rank_main(rank):
        os.environ.update(meeting, RANK=rank, LOCAL_RANK=rank, WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
        allow_cpu(strategy)
        Path(f"{results}-{rank}.json").write_text(json.dumps(job(*args, **options)))

    running = [get_context("fork").Process(target=rank_main, args=(rank,)) for rank in "01"]
    for process in running:
        process.start()
    try:
        while running:
            assert connection.wait([process.sentinel for process in running], 400), f"{results.name} hangs"
            assert not any(process.exitcode for process in running), f"{results.name} failed"
            running = [process for process in running if process.exitcode is None]
    finally:
        for process in running:
            process.kill()


def run_jobs(strategy, model, folder):
    on_two_ranks(strategy, folder / "scripted", scripted_run, model, folder / "scripted", 2, **SETTINGS[strategy])
    recipes.tiny_model_dir = lambda: model
    for name, own in RUNS.items():
        run, resumed = folder / name, folder / f"{name}-resumed"
        sizes = {"max_steps": STEPS, "save_steps": 1, "per_device_train_batch_size": 3, "max_completion_length": 48}
        drift = {"problems": 3, "samples": 1, "every": 1}
        settings = {**sizes, **SHARED, **SETTINGS[strategy], **own}
        config = recipes.tiny_config(run, reward={"scorers": PROGRESS}, drift=drift, **settings)
        on_two_ranks(strategy, run, train, config)
        on_two_ranks(strategy, resumed, train, config, *interrupted(run, resumed, 1))

    # What an earlier release left behind: a last checkpoint of shards alone.
    shards, config = folder / "shards", str(folder / "full.yaml")
    flags = interrupted(folder / "full", shards, STEPS)
    for weights in shards.glob("checkpoint-*/*.safetensors"):
        weights.unlink()
    on_two_ranks(strategy, shards, train, config, *flags)


if __name__ == "__main__":
    strategy, model, folder = sys.argv[1:]
    import deepspeed  # noqa: F401

    gc.freeze()
    run_jobs(strategy, model, Path(folder))
