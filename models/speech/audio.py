"""Audio decoding, resampling to mono float samples at 16 kHz, and segmentation by voice activity detection."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from faster_whisper.vad import VadOptions, get_speech_timestamps

from ...data_contracts.errors import RehearError

SAMPLE_RATE = 16_000
MAX_HOURS = 4
# Whisper's input window is 30 seconds, and the cost of wav2vec2's attention is quadratic in the segment length.
_MAX_SEGMENT_SAMPLES = 29 * SAMPLE_RATE


def load_audio(path: Path) -> np.ndarray:
    """Decode any format that FFmpeg supports, with any sample rate and channel count, to mono at `SAMPLE_RATE`."""
    try:
        # Pass a file object and allow no protocols, so that FFmpeg opens neither `path` nor a playlist entry as a URL.
        with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            if not container.streams.audio:
                raise RehearError(f"{path}: the file has no audio stream")
            return _resample_frames(container.decode(audio=0), str(path))
    except av.FFmpegError as error:
        raise RehearError(f"{path}: not readable as audio: {error.strerror}") from error


def resample_audio(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
    frame.sample_rate = sample_rate
    return _resample_frames([frame], "speech")


def split_speech_segments(samples: np.ndarray) -> list[np.ndarray]:
    """Return speech segments of at most `_MAX_SEGMENT_SAMPLES`. Silence yields none: Whisper hallucinates on it."""
    options = VadOptions(max_speech_duration_s=_MAX_SEGMENT_SAMPLES / SAMPLE_RATE - 1, min_silence_duration_ms=500)
    segments: list[list[int]] = []
    for span in get_speech_timestamps(samples, options) if len(samples) else ():
        if segments and span["end"] - segments[-1][0] <= _MAX_SEGMENT_SAMPLES:
            segments[-1][1] = span["end"]
        else:
            segments.append([span["start"], span["end"]])
    return [samples[start:end] for start, end in segments]


def _resample_frames(frames: Iterable[av.AudioFrame], location: str) -> np.ndarray:
    resampler, chunks, sample_count = av.AudioResampler("flt", "mono", SAMPLE_RATE), [], 0
    for frame in frames:
        chunks += [chunk.to_ndarray()[0] for chunk in resampler.resample(frame)]
        if (sample_count := sample_count + frame.samples) > MAX_HOURS * 3600 * frame.sample_rate:
            raise RehearError(f"{location}: the audio duration exceeds the limit of {MAX_HOURS} hours")
    chunks += [chunk.to_ndarray()[0] for chunk in resampler.resample(None)]
    return np.concatenate([np.zeros(0, np.float32), *chunks])
