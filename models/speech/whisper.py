"""Whisper on CTranslate2, quantized to int8 on a CPU."""

import ctypes
import hashlib
import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import ctranslate2
import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.audio import pad_or_trim
from faster_whisper.feature_extractor import FeatureExtractor
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.transcribe import get_suppressed_tokens
from huggingface_hub import hf_hub_download

from ...data_contracts.dialogues import Hypothesis
from ...data_contracts.hub_revisions import get_pinned_revision
from ...data_contracts.paths import get_home_directory
from .. import hardware
from .audio import SAMPLE_RATE

logger = logging.getLogger(__name__)

_CUBLAS_LIBRARY = "cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12"
# An upper bound on the speaking rate. A longer output is treated as degenerate repetition.
_MAX_TOKENS_PER_SECOND, _TOKEN_MARGIN = 8, 12


class Whisper:
    def __init__(self, model_name: str) -> None:
        device = _select_device()
        precision = "int8" if device == "cpu" else "auto"
        self._model = WhisperModel(
            str(_convert_model(model_name)), device, compute_type=precision, cpu_threads=hardware.get_thread_count()
        )
        # Checkpoints differ only in the mel bin count, which newer ones store in a file that faster-whisper ignores.
        self._feature_extractor = FeatureExtractor(feature_size=self._model.model.n_mels)
        self._tokenizer = Tokenizer(self._model.hf_tokenizer, self._model.model.is_multilingual, "transcribe", "en")
        self._suppressed_tokens = get_suppressed_tokens(self._tokenizer, (-1,))

    def transcribe_segment(self, samples: np.ndarray, n_best: int) -> list[Hypothesis]:
        encoded = self._model.encode(pad_or_trim(self._feature_extractor(samples)))
        prompt = [*self._tokenizer.sot_sequence, self._tokenizer.no_timestamps]
        # CTranslate2 generates at most `max_length / 2` tokens, so a larger limit would never detect repetition.
        max_new_tokens = min(
            int(_MAX_TOKENS_PER_SECOND * len(samples) / SAMPLE_RATE) + _TOKEN_MARGIN,
            self._model.max_length // 2 - len(prompt),
        )
        for ngram_size in (0, 3):
            result = self._model.model.generate(
                encoded,
                [prompt],
                beam_size=n_best,
                num_hypotheses=n_best,
                max_length=2 * (max_new_tokens + len(prompt)),
                length_penalty=0,
                no_repeat_ngram_size=ngram_size,
                suppress_tokens=self._suppressed_tokens,
                return_scores=True,
            )[0]
            beams = list(zip(result.sequences_ids, result.scores, strict=True))
            if finished_beams := [(ids, score) for ids, score in beams if len(ids) < max_new_tokens]:
                break
        beams = finished_beams or beams[:1]
        return [Hypothesis(self._tokenizer.decode(ids).strip(), round(score, 3)) for ids, score in beams]


def _select_device() -> str:
    """Return the device for CTranslate2, whose wheels load cuBLAS 12 on first use. torch installs cuBLAS 13."""
    if (device := hardware.get_device()) == "cuda":
        try:
            ctypes.CDLL(_CUBLAS_LIBRARY, winmode=0)
        except OSError:
            logger.warning("Whisper runs on the CPU, because %s is not found; see docs/speech.md.", _CUBLAS_LIBRARY)
            return "cpu"
    return device


def _convert_model(model_name: str) -> Path:
    """Return the directory of the CTranslate2 export of `model_name`, converting it once per revision."""
    directory = Path(model_name).expanduser()
    if (directory / "model.bin").exists():
        return directory
    if directory.is_dir():
        model_name, revision, config_path = str(directory), None, directory / "config.json"
    else:
        config_path = Path(hf_hub_download(model_name, "config.json", revision=get_pinned_revision(model_name)))
        revision = config_path.parent.name
    # The hub cache has one directory per revision. A local directory is modified in place, so the key has its mtime.
    mtime_ns = max(file.stat().st_mtime_ns for file in directory.iterdir()) if directory.is_dir() else 0
    version = f"{config_path.absolute()} {mtime_ns or ''}"
    export_directory = get_home_directory() / "speech" / hashlib.sha256(version.encode()).hexdigest()[:16]
    if not export_directory.exists():
        from transformers.utils import logging as transformers_logging

        transformers_logging.disable_progress_bar()
        export_directory.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=export_directory.parent) as temporary_directory:
            converter = ctranslate2.converters.TransformersConverter(
                model_name, copy_files=["tokenizer.json"], revision=revision
            )
            staging_directory = Path(converter.convert(f"{temporary_directory}/model", quantization="float16"))
            if not export_directory.exists():  # a concurrent process may have finished the conversion first
                staging_directory.rename(export_directory)
    return export_directory
