"""What a MODEL argument stands for: a run, one of its checkpoints, an export, or any other model."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from liftrl.eval.runs.checkpoints import (
    ADAPTER_CONFIG,
    adapter_base,
    final_model,
    find_base_model,
    is_model,
    is_run,
)
from liftrl.eval.runs.files import read_drift, read_drift_settings
from liftrl.eval.runs.saved.from_run import (
    evaluated_with,
    evaluation_of,
    hub_options,
    run_config,
    run_held_out,
    run_prompting,
    trained_with,
)
from liftrl.eval.runs.saved.gates import run_gate, study_gate
from liftrl.eval.runs.saved.profile import TEMPLATE_SWITCH, HeldOut, Profile, Prompting, model_profile, read_profile
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.fingerprint.record import read_fingerprint
from liftrl.rewards.base.stored_files import BASE_FOLDER, FINAL_FOLDER, STUDY_FILE, STUDY_FOLDER
from liftrl.train.run.checkpoints import (
    checkpoint_step,
    last_whole_checkpoint,
    list_checkpoints,
    read_trainer_state,
    why_incomplete,
)
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.models import load_codec

_WEIGHTS = ("*.safetensors", "*model*.bin")
_BLOCKS, _BLOCK_BYTES = 1024, 4096


@dataclass(frozen=True, slots=True)
class SavedModel:
    path: str  # A folder or a hub id.
    base: str | None  # What it is an adapter of, or where it finds a tokenizer that it lacks.
    hub_options: dict[str, Any]
    profile: Profile  # A run's has no `held_out`, which takes longer to read: see `held_out()`.
    run: Path | None = None
    step: int | None = None

    @property
    def is_adapter(self) -> bool:
        return (Path(self.path) / ADAPTER_CONFIG).exists()

    def held_out(self) -> HeldOut | None:
        tags = self.profile.prompting_or_default.tags
        return run_held_out(self.run, self.step, tags) if self.run else self.profile.held_out

    def codec(self, prompting: Prompting) -> Codec:
        return prompting_codec(self.path, self.base, prompting, self.profile, self.hub_options)

    def weights_hash(self) -> str:
        """Changes with the weights, and not with the folder that they lie in. Blocks of each file are read."""
        digest = hashlib.sha256()
        for name in filter(None, (self.path, self.base if self.is_adapter else None)):
            files = sorted(file for pattern in _WEIGHTS for file in Path(name).glob(pattern))
            if not files:
                digest.update(f"{name} {self.hub_options.get('revision')}".encode())
            for file in files:
                size = file.stat().st_size
                with file.open("rb") as stream:
                    for start in range(0, size, max(size // _BLOCKS, _BLOCK_BYTES)):
                        stream.seek(start)
                        digest.update(stream.read(_BLOCK_BYTES))
        return digest.hexdigest()[:12]


def find_model(
    name: str | Path, base_model: str | None = None, revision: str | None = None, trust_remote_code: bool = False
) -> SavedModel:
    """A run stands for its final model, or for its last whole checkpoint while it has none."""
    folder = Path(name).expanduser()
    if folder.is_file():
        raise InputError(f"{name} is a file. Give a run's folder, a model's folder or a hub id.")
    run = run_of(folder)
    options = hub_options(run, base_model, revision, trust_remote_code)
    if run is None:
        _require_whole_weights(folder)
        path = str(folder if folder.exists() else name)
        return SavedModel(path, base_model or adapter_base(folder), options, model_profile(path, revision))

    model = final_model(run) if run == folder else run / folder.resolve().name
    is_checkpoint = model in list_checkpoints(run)
    if is_checkpoint and (cause := why_incomplete(model)):
        raise InputError(f"{model} cannot be used: {cause}. Give another checkpoint.")
    _require_whole_weights(model)
    base = base_model or find_base_model(run)
    if base == BASE_FOLDER and (model / ADAPTER_CONFIG).exists():
        raise InputError(
            f"{run / BASE_FOLDER}, the warmed-up model that the adapter was trained on, is missing. Restore it, or "
            "name a copy with --base_model."
        )
    checkpoint = model if is_checkpoint else last_whole_checkpoint(run)
    state = read_trainer_state(checkpoint) if checkpoint else {}
    step = checkpoint_step(model) if is_checkpoint else _final_step(run, state)
    if step and state.get("global_step", step) < step:
        state = {}  # An earlier checkpoint does not say where the gate ended.
    return SavedModel(str(model), base, options, _run_profile(run, model, step, state), run, step)


def run_of(folder: Path) -> Path | None:
    """The run that `folder` is, or whose checkpoint or final model it is."""
    if is_run(folder):
        return folder
    if not folder.is_dir():
        return None
    own = folder.resolve()
    inside = (own.name == FINAL_FOLDER and is_model(own)) or own in list_checkpoints(own.parent)
    if not inside or not is_run(own.parent) or read_profile(own):
        return None
    return folder.parent if folder.parent.resolve() == own.parent else own.parent


def prompting_codec(
    model: str, base: str | None, prompting: Prompting, profile: Profile, loading: dict[str, Any]
) -> Codec:
    """A codec for prompts that `prompting` has made, to which an export's chat template must add nothing."""
    switch = {TEMPLATE_SWITCH: False} if profile.template_prompts else {}
    template_options = {**prompting.chat_template_kwargs, **switch}
    return load_codec(model, base, template_options, prompting.processor_kwargs, tags=prompting.tags, **loading)


def _require_whole_weights(folder: Path) -> None:
    """As after a copy that was broken off. Only the headers are read."""
    for file in folder.glob("*.safetensors"):
        try:
            safe_open(file, "numpy")
        except SafetensorError as error:
            raise InputError(f"{file} is damaged ({error}). Copy or download it again.") from None


def _final_step(run: Path, last_state: dict[str, Any]) -> int | None:
    """None where the trainer may have put its best checkpoint in the final model's place."""
    if last_state.get("best_model_checkpoint"):
        return None
    return max([last_state.get("global_step", 0), *(row["step"] for row in read_drift(run))]) or None


def _run_profile(run: Path, model: Path, step: int | None, trainer_state: dict[str, Any]) -> Profile:
    config, trained = run_config(run), trained_with(run, model if read_fingerprint(model) else None)
    evaluated = read_drift_settings(folder) if (folder := evaluation_of(run, step)) else evaluated_with(run)
    # A run's study is of its final model.
    studied = (run / STUDY_FOLDER / STUDY_FILE).exists() and model == final_model(run)
    return replace(
        trained,
        prompting=run_prompting(run),
        temperature=float(evaluated.get("temperature", trained.temperature)),
        max_tokens=evaluated.get("max_tokens") or trained.max_tokens,
        run_gate=run_gate(config, trainer_state) if config else None,
        study_gate=study_gate(run / STUDY_FOLDER) if studied else None,
    )
