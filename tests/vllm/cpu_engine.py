"""What it takes for TRL to drive vLLM without a GPU, and child processes that end with their test."""

import functools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import requests


def colocate_on_cpu():
    import trl.generation.vllm_generation as generation
    from vllm import LLM
    from vllm_torch_kernels import ENGINE_ARGS

    generation.LLM = functools.partial(LLM, **ENGINE_ARGS)


def without_weight_transfer():
    """Sending weights to a server takes NCCL, so it is left out: the server keeps the weights that it started with.

    Returns a list that grows by one with each transfer that TRL asks for.
    """
    from trl.generation.vllm_client import VLLMClient

    transfers = []
    VLLMClient.init_communicator = lambda self, device: None
    VLLMClient.update_named_params = lambda self, metadata, tensors: transfers.append(len(list(tensors)))
    return transfers


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def child(command, log, **variables):
    with log.open("w") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | variables,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        # Politely first: torchrun's workers have sessions of their own, and only it can stop them.
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(40)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def is_up(url):
    try:
        return requests.get(f"{url}/health", timeout=30).ok
    except requests.RequestException:
        return False


@contextmanager
def served(folder, log, *flags, **options):
    """The address of a real `vllm serve` of this model, under the name "tiny"."""
    port = free_port()
    options = {
        "host": "127.0.0.1",
        "port": port,
        "served_model_name": "tiny",
        "dtype": "float32",
        "worker_cls": "vllm_torch_kernels.Worker",
        "compilation_config": json.dumps({"custom_ops": ["none"]}),
        **options,
    }
    command = [sys.executable, Path(__file__).with_name("serve.py"), "serve", folder, "--enforce-eager", *flags]
    command += [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    with child(command, log, VLLM_SERVER_DEV_MODE="1") as server:  # TRL needs its development routes.
        while not is_up(url := f"http://127.0.0.1:{port}"):
            assert server.poll() is None, log.read_text()[-5000:]
            time.sleep(0.5)
        yield url
