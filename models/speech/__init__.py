"""Speech recognition and synthesis. The `asr` extra installs the recognisers, and the `speech` extra adds Piper."""

from importlib.util import find_spec
from typing import Literal

from ...data_contracts.errors import RehearError

DEFAULT_ASR_MODELS = {"whisper": "openai/whisper-tiny.en", "wav2vec2": "facebook/wav2vec2-base-960h"}

Extra = Literal["asr", "speech"]
_MODULES_BY_EXTRA = {"asr": ("av", "faster_whisper"), "speech": ("av", "faster_whisper", "piper_tts")}


def is_extra_installed(extra: Extra) -> bool:
    return all(map(find_spec, _MODULES_BY_EXTRA[extra]))


def require_extra(extra: Extra) -> None:
    if not is_extra_installed(extra):
        raise RehearError(
            f"the {extra} extra is not installed: run pip install '.[{extra}]' in rehear's source directory"
        )
