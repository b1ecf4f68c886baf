"""The proof that an export is the trained model: loaded as a user would load it, it gives the fingerprint."""

from pathlib import Path

from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoProcessor, AutoTokenizer

from liftrl.eval.runs.saved.model import SavedModel
from liftrl.eval.runs.saved.profile import TEMPLATE_SWITCH
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.fingerprint.compare import logits_differ, tokens_differ
from liftrl.rewards.base.fingerprint.record import FINGERPRINT_FILE, Fingerprint


def prove(folder: Path, fingerprint: Fingerprint, saved: SavedModel) -> None:
    """Raise unless the export in `folder` has the trained model's tokens and logits."""
    trust, pictures = saved.hub_options.get("trust_remote_code", False), "vision_config" in fingerprint.config
    loaded = (AutoProcessor if pictures else AutoTokenizer).from_pretrained(folder, trust_remote_code=trust)
    # That the built-in prompt is the run's was checked as it was built in.
    options = {**fingerprint.chat_template_kwargs, TEMPLATE_SWITCH: False}
    why = tokens_differ(fingerprint.tokens, loaded, options)
    # A vision model may have been trained on text, with its tokenizer alone.
    if why and (not pictures or tokens_differ(fingerprint.tokens, loaded.tokenizer, options)):
        raise InputError(
            f"{saved.path} is not exported, because {why}. Restore the tokenizer's files and the chat template that "
            f"the trainer saved there. If you changed them on purpose, remove {FINGERPRINT_FILE} there."
        )
    loader = AutoModelForImageTextToText if pictures else AutoModelForCausalLM
    if why := logits_differ(fingerprint.logits, loader.from_pretrained(folder, trust_remote_code=trust)):
        raise InputError(
            f"{saved.path} is not exported, because once it is saved and loaded again, {why}. Try --dtype float32, or "
            "use that folder as it is."
        )
