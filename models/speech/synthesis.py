"""Generates ASR hypotheses for text-only dialogues: Piper synthesizes each user turn, and recognisers transcribe it."""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from piper_tts import PiperConfig, PiperVoice, SynthesisConfig

from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.errors import RehearError
from ...data_contracts.hub_revisions import get_pinned_revision
from .. import hardware
from ..progress import create_progress_bar
from ..text.edits import Edit, apply_edits
from ..text.numbers import number_to_words
from ..text.time_normalization import TimeSpan, find_time_spans
from .audio import resample_audio
from .recognisers import Transcriber

DEFAULT_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")
MAX_SYNTHESIS_CHARACTERS = 5000
_VOICE_REPOSITORY = "rhasspy/piper-voices"
# With both noise scales at 0, Piper's output is deterministic.
_DETERMINISTIC_CONFIG = SynthesisConfig(noise_scale=0, noise_w_scale=0)


def synthesize_dialogues(
    dialogues: Sequence[Dialogue], transcriber: Transcriber, voices: Sequence[str] = DEFAULT_VOICES
) -> Iterator[Dialogue]:
    """Synthesize and transcribe each user turn, with one voice per dialogue. Other recognisers' hypotheses remain."""
    for dialogue in dialogues:
        if any(len(turn.user or "") > MAX_SYNTHESIS_CHARACTERS for turn in dialogue.turns):
            raise RehearError(f"dialogue {dialogue.id}: a user turn exceeds {MAX_SYNTHESIS_CHARACTERS:,} characters")
    with create_progress_bar("synthesizing", sum(len(dialogue.turns) for dialogue in dialogues), "turns") as bar:

        def add_hypotheses(turn: Turn, voice: str) -> Turn:
            bar.update()
            if turn.user is None:
                return turn
            text = verbalize_times(turn.user)
            hypotheses = transcriber.transcribe_audio(f"{voice} {text}", partial(synthesize_speech, text, voice))
            return replace(turn, asr={**turn.asr, **hypotheses})

        for dialogue in dialogues:
            voice = voices[zlib.crc32(dialogue.id.encode()) % len(voices)]
            yield dialogue.with_turns(add_hypotheses(turn, voice) for turn in dialogue.turns)


def synthesize_speech(text: str, voice: str = DEFAULT_VOICES[0]) -> np.ndarray:
    chunks = _load_voice(voice).synthesize(text, _DETERMINISTIC_CONFIG) if any(map(str.isalnum, text)) else ()
    resampled_chunks = (resample_audio(chunk.audio_float_array, chunk.sample_rate) for chunk in chunks)
    return np.concatenate([np.zeros(0, np.float32), *resampled_chunks])


def verbalize_times(text: str) -> str:
    """Expand times to words, which Piper does not do: `0:47 am` becomes `twelve forty seven A M`."""
    return apply_edits(text, (Edit(span.start, span.end, "", _verbalize_time(span)) for span in find_time_spans(text)))


def _verbalize_time(span: TimeSpan) -> str:
    hour, minute = span.parsed_time.time.hour, span.parsed_time.time.minute
    words = [number_to_words(hour % 12 or 12)]
    if minute:
        words.append(f"oh {number_to_words(minute)}" if minute < 10 else number_to_words(minute))
    if span.parsed_time.has_meridiem:
        words.append("P M" if hour >= 12 else "A M")
    elif not minute:
        words.append("o'clock")
    return " ".join(words) + ("." if span.ends_sentence else "")


@cache
def _load_voice(name: str) -> PiperVoice:
    """Load the voice `name`: a voice of rhasspy/piper-voices, or the path of an .onnx file."""
    try:
        if name.endswith(".onnx"):
            model_path, config_path = name, f"{name}.json"
        else:
            locale, speaker, quality = name.split("-")
            path = f"{locale[:2]}/{locale}/{speaker}/{quality}/{name}.onnx"
            # Another voice may be newer than the pinned commit.
            revision = get_pinned_revision(_VOICE_REPOSITORY) if name in DEFAULT_VOICES else None
            model_path, config_path = (
                hf_hub_download(_VOICE_REPOSITORY, path + suffix, revision=revision) for suffix in ("", ".json")
            )
        config = PiperConfig.from_dict(json.loads(Path(config_path).read_bytes()))
    except (OSError, ValueError) as error:
        raise RehearError(
            f"voice {name}: expected a Piper voice such as {DEFAULT_VOICES[0]}: {str(error).splitlines()[0]}"
        ) from error
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = hardware.get_thread_count()
    return PiperVoice(onnxruntime.InferenceSession(model_path, options, ["CPUExecutionProvider"]), config)
