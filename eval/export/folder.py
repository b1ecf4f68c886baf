"""Writing an export: whole or not at all, and never over anything."""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from liftrl.eval.export.card import model_card
from liftrl.eval.export.chat_template import build_prompt_in
from liftrl.eval.runs.checkpoints import is_model, is_run
from liftrl.eval.runs.saved.model import SavedModel, find_model, run_of
from liftrl.eval.runs.saved.profile import PROFILE_FILE, Profile, read_profile, write_profile
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.fingerprint.record import Dtype, read_fingerprint, without_paths
from liftrl.rewards.base.options import fit
from liftrl.rewards.base.stored_files import read_run
from liftrl.rewards.parsing.tags import read_tags
from liftrl.rewards.records import Tags
from liftrl.train.run.checkpoints import last_whole_checkpoint, list_checkpoints
from liftrl.train.run.lock import locked

logger = logging.getLogger(__name__)
_TRAINER_ARGUMENTS = "training_args.bin"  # Any trainer saves it beside its model.


def export(
    run: str | Path,
    output_dir: str | Path,
    *,
    dtype: Dtype | None = None,
    system_prompt: str | None = None,
    tags: Any = None,
    base_model: str | None = None,
    model_revision: str | None = None,
    trust_remote_code: bool = False,
) -> Path:
    """Save a finished run's model, or a checkpoint's, with any adapter merged in. Returns the new folder.

    The folder appears only if, loaded again, it gives the tokens and logits that the live model gave.

    Args:
        run: A run's folder, or one of its checkpoints.
        output_dir: A folder that does not exist yet, or is empty.
        dtype: Of the weights. By default the trained one, or float32 where that would round an adapter away.
        system_prompt, tags: For a run that does not record its own. The first is text, `default` or `none`.
        base_model, model_revision: An adapter's base, where the run does not name it or it has moved.
    """
    source, target = Path(run).expanduser(), Path(output_dir).expanduser()
    fit(dtype, Dtype | None, "dtype")
    _require_finished(source)
    _require_free(target)
    model = find_model(source, base_model, model_revision, trust_remote_code)
    if Path(model.path) in list_checkpoints(source):
        logger.warning("%s has no final model, so its last whole checkpoint is exported: %s.", source, model.path)
    profile = _profile(model, system_prompt, read_tags(tags))
    with _appearing_whole(target) as folder:
        from liftrl.eval.export.proof import prove
        from liftrl.eval.export.weights import save_weights

        codec = model.codec(profile.prompting_or_default)
        notes = save_weights(model, profile, codec, dtype, folder)
        # Where the system prompt is unknown, the template's options are still built in.
        built_in = profile.prompting or replace(profile.prompting_or_default, system_prompt=None)
        profile = replace(profile, template_prompts=build_prompt_in(codec, built_in))
        codec.processing_class.save_pretrained(folder)
        for file in folder.glob("*config.json"):
            file.write_text(json.dumps(without_paths(json.loads(file.read_bytes())), indent=2) + "\n", encoding="utf-8")
        if fingerprint := read_fingerprint(model.path):
            prove(folder, fingerprint, model)
        else:
            logger.warning("%s has no fingerprint of the live model, so the export is not verified.", model.path)
        write_profile(folder, profile)
        for file in folder.glob("*.safetensors"):
            # They are written for their owner alone, and a server may run as another user.
            shutil.copymode(folder / PROFILE_FILE, file)
        card = model_card(target.resolve().name, model, profile, codec, notes)
        (folder / "README.md").write_text(card, encoding="utf-8")
    return target


def _require_finished(source: Path) -> None:
    if read_profile(source):
        raise InputError(f"{source} is an export already. Copy the folder as it is.")
    if run_of(source) is None and not (is_model(source) and (source / _TRAINER_ARGUMENTS).exists()):
        raise InputError(f"{source} is not a run's folder, or a checkpoint in one. Give a trainer's output_dir.")
    if is_run(source) and read_run(source).get("status", "finished") != "finished":
        last = last_whole_checkpoint(source)
        or_else = f", or export its last checkpoint, {last}" if last else ""
        raise InputError(f"{source} has not finished. Let it finish, or resume it: liftrl train {source}{or_else}.")


def _require_free(target: Path) -> None:
    # The current folder cannot be swapped for another under the shell that stands in it.
    if target.exists() and (not target.is_dir() or any(target.iterdir()) or target.samefile(".")):
        raise InputError(f"{target} exists already, and is left as it is. Give a new folder with -o.")


def _profile(model: SavedModel, system_prompt: str | None, tags: Tags | None) -> Profile:
    prompting, held_out = model.profile.prompting, model.held_out()
    if system_prompt is not None or tags:
        given = model.profile.prompting_or_default.overridden(system_prompt, tags)
        if prompting not in (None, given):
            raise InputError(f"{model.run} records how it was prompted. Drop --system_prompt and --tags.")
        prompting = given
    if prompting is None:
        logger.warning("The run does not record its prompt, so the export has none. Give it with --system_prompt.")
    if held_out is None:
        logger.warning("This model was not evaluated, so the export has no figures. `liftrl track` evaluates a run.")
    return replace(model.profile, prompting=prompting, held_out=held_out)


@contextmanager
def _appearing_whole(target: Path) -> Iterator[Path]:
    """A folder that becomes `target` when the block ends well. What a killed export left, the next one clears."""
    place = target.resolve()
    work = place.with_name(f".{place.name}.partial")
    folder = work / place.name
    with locked(work, "export"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder
            for path in filter(Path.is_file, folder.rglob("*")):
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            _require_free(target)
            with suppress(FileNotFoundError):
                place.rmdir()
            folder.rename(place)
        finally:
            shutil.rmtree(work, ignore_errors=True)
