"""Speech tests that run Piper, Whisper and wav2vec2 without mocks."""

import ctypes
import json
import shutil
import subprocess
import sys
import wave
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest

from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.hub_revisions import get_pinned_revision
from rehear.data_contracts.readers.corpus import read_corpus
from rehear.models import hardware
from rehear.models.progress import progress_callback
from rehear.models.speech import DEFAULT_ASR_MODELS
from rehear.models.speech.audio import SAMPLE_RATE, load_audio, split_speech_segments
from rehear.models.speech.recognisers import open_transcriber
from rehear.models.speech.synthesis import synthesize_speech, verbalize_times
from rehear.models.speech.transcription import transcribe_recordings
from rehear.models.speech.whisper import Whisper
from rehear.models.text.normalization import split_words
from support.factories import write_hdf5

SENTENCE = "I need a train on Monday."


def write_wav(path, samples, sample_rate=SAMPLE_RATE, channel_count=1):
    resampled = np.interp(
        np.arange(len(samples) * sample_rate // SAMPLE_RATE) * SAMPLE_RATE / sample_rate,
        np.arange(len(samples)),
        samples,
    )
    with wave.open(str(path), "wb") as file:
        file.setparams((channel_count, 2, sample_rate, 0, "NONE", ""))
        file.writeframes(np.repeat(resampled * 30_000, channel_count).astype("<i2").tobytes())
    return path


def test_transcription_resamples_directory_into_dialogue_with_empty_silence(tmp_path):
    (directory := tmp_path / "call").mkdir()
    write_wav(directory / "turn2.wav", synthesize_speech(SENTENCE), 44_100, 2)
    write_wav(directory / "turn10.WAV", np.random.default_rng(0).normal(0, 0.003, SAMPLE_RATE), 8000)
    with open_transcriber(DEFAULT_ASR_MODELS, 3, None) as transcriber:
        [dialogue] = transcribe_recordings([directory], transcriber)
    speech_asr, silence_asr = (turn.asr for turn in dialogue.turns)
    assert dialogue.id == "call"
    assert (
        split_words(speech_asr["whisper"][0].text)
        == split_words(speech_asr["wav2vec2"][0].text)
        == split_words(SENTENCE)
    )
    scores = [hypothesis.score for hypothesis in speech_asr["whisper"]]
    assert len(scores) > 1
    assert scores == sorted(scores, reverse=True)
    assert [n_best[0].text for n_best in silence_asr.values()] == ["", ""]


def test_segmentation_splits_long_audio_at_pauses():
    segments = split_speech_segments(
        np.tile(np.concatenate([synthesize_speech(SENTENCE), np.zeros(SAMPLE_RATE, np.float32)]), 14)
    )
    assert len(segments) == 2
    assert max(map(len, segments)) < 30 * SAMPLE_RATE


def test_transcriber_reuses_cached_hypotheses(tmp_path):
    with open_transcriber({"whisper": DEFAULT_ASR_MODELS["whisper"]}, 1, tmp_path / "progress") as transcriber:
        first = transcriber.transcribe_audio("a", lambda: synthesize_speech(SENTENCE))
    with open_transcriber({"whisper": DEFAULT_ASR_MODELS["whisper"]}, 1, tmp_path / "progress") as transcriber:
        assert transcriber.transcribe_audio("a", lambda: 1 / 0) == first


def test_transcription_of_hdf5_files_advances_the_progress_bar(tmp_path):
    for name in ("a", "b"):
        write_hdf5(tmp_path / f"{name}.hd5", name, ["text"])
    fractions = []
    with progress_callback.set(lambda _, fraction: fractions.append(fraction)), open_transcriber({}, 1, None) as asr:
        assert [dialogue.id for dialogue in transcribe_recordings([tmp_path], asr)] == ["a", "b"]
    assert fractions == [0.5, 1]


@pytest.mark.parametrize("seconds", [1, pytest.param(29, marks=pytest.mark.slow)])
def test_whisper_retries_an_output_that_reaches_the_token_limit(seconds):
    whisper, ngram_sizes = Whisper(DEFAULT_ASR_MODELS["whisper"]), []
    model = whisper._model.model

    def generate_without_end_token(*arguments, **options):
        ngram_sizes.append(options["no_repeat_ngram_size"])
        if not options["no_repeat_ngram_size"]:
            options["suppress_tokens"] = [*options["suppress_tokens"], whisper._tokenizer.eot]
        return model.generate(*arguments, **options)

    whisper._model.model = SimpleNamespace(generate=generate_without_end_token, encode=model.encode, device="cpu")
    samples = np.pad(synthesize_speech("Monday."), (0, 29 * SAMPLE_RATE))[: seconds * SAMPLE_RATE]
    assert split_words(whisper.transcribe_segment(samples, 1)[0].text) == ["monday"]
    assert ngram_sizes == [0, 3]


def test_whisper_runs_on_the_cpu_if_cublas_12_is_missing(monkeypatch, caplog):
    load_library = ctypes.CDLL
    monkeypatch.setattr(hardware, "get_device", lambda: "cuda")
    monkeypatch.setattr(ctypes, "CDLL", lambda name, **options: load_library(name.replace("12", "absent"), **options))
    assert Whisper(DEFAULT_ASR_MODELS["whisper"])._model.model.device == "cpu"
    assert "libcublas.so.12 is not found" in caplog.text


@pytest.mark.slow
def test_whisper_loads_a_checkpoint_with_only_processor_config(tmp_path):
    from transformers import AutoProcessor

    name = DEFAULT_ASR_MODELS["whisper"]
    revision = get_pinned_revision(name)
    AutoProcessor.from_pretrained(name, revision=revision).save_pretrained(tmp_path)
    for file_name in ("config.json", "generation_config.json", "model.safetensors"):
        shutil.copy(huggingface_hub.hf_hub_download(name, file_name, revision=revision), tmp_path)
    assert [path.name for path in tmp_path.glob("*processor_config.json")] == ["processor_config.json"]
    [hypothesis] = Whisper(str(tmp_path)).transcribe_segment(synthesize_speech(SENTENCE), 1)
    assert split_words(hypothesis.text) == split_words(SENTENCE)


@pytest.mark.slow
def test_transcribe_command_runs_without_piper_and_speak_names_the_extra(tmp_path):
    def run_without_piper(*arguments):
        code = "import sys; sys.modules['piper_tts'] = None; from rehear.flows.cli import main; main()"
        return subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True)

    write_wav(tmp_path / "a.wav", synthesize_speech(SENTENCE))
    assert "Monday" in run_without_piper("transcribe", "a.wav", "--recogniser", "whisper").stdout
    Path(tmp_path, "a.csv").write_text("dialogue_id,user\na,hello\n")
    assert "the speech extra is not installed" in run_without_piper("speak", "a.csv").stderr


def test_load_audio_error_names_invalid_file(tmp_path):
    (tmp_path / "a.wav").write_text("hello")
    with pytest.raises(RehearError, match=r"a\.wav: not readable as audio"):
        load_audio(tmp_path / "a.wav")


def test_load_audio_does_not_fetch_playlist_entries(tmp_path, http_server):
    (tmp_path / "a.m3u8").write_text(
        f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{http_server.url}/a.ts\n#EXT-X-ENDLIST\n"
    )
    with pytest.raises(RehearError):
        load_audio(tmp_path / "a.m3u8")
    assert not http_server.requests


def test_verbalize_times_expands_times_to_words():
    assert (
        verbalize_times("At 0:47 am, 17:05 or by 3:00 p.m.")
        == "At twelve forty seven A M, five oh five P M or by three P M."
    )


@pytest.mark.slow
def test_speak_adds_both_recognisers_and_deletes_progress_file(tmp_path):
    (tmp_path / "a.jsonl").write_text(
        json.dumps({"id": "a", "turns": [{"user": SENTENCE, "state": {"day": "monday"}}, {"user": ""}]})
    )
    subprocess.run(
        [sys.executable, "-m", "rehear.flows", "speak", "a.jsonl", "--out", "b.jsonl"], cwd=tmp_path, check=True
    )
    first, second = next(read_corpus([tmp_path / "b.jsonl"])).turns
    assert (list(first.asr), split_words(first.one_best), first.state) == (
        ["whisper", "wav2vec2"],
        split_words(SENTENCE),
        {"day": "monday"},
    )
    assert second.one_best == ""
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.jsonl", "b.jsonl"]
