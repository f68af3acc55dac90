"""Defines the `rehear transcribe` and `rehear speak` commands."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...data_contracts.errors import RehearError
from ...data_contracts.output_paths import prepare_output_path
from .options import (
    ColumnOptions,
    EncodingOption,
    OutputFileOption,
    format_help_examples,
    validate_output_path,
    write_output,
)

if TYPE_CHECKING:
    from ...data_contracts.dialogues import Dialogue
    from ...models.speech.recognisers import Transcriber

speech_app = typer.Typer()

RecogniserOptions = Annotated[
    list[str] | None,
    typer.Option("--recogniser", metavar="KIND[=MODEL]", help="whisper or wav2vec2; repeatable. Default: both."),
]
NBestOption = Annotated[
    int, typer.Option(min=1, max=50, metavar="N", help="N-best size for Whisper; wav2vec2 returns 1.")
]


@speech_app.command(
    "transcribe",
    epilog=format_help_examples(
        "transcribe turn1.wav turn2.mp3",
        "transcribe calls/ --recogniser whisper=openai/whisper-small --n-best 5 --out calls.csv",
    ),
)
def transcribe_command(
    audio: Annotated[list[Path], typer.Argument(help="Audio files (one per turn) or directories (one per dialogue).")],
    output_path: OutputFileOption = None,
    recognisers: RecogniserOptions = None,
    n_best: NBestOption = 1,
) -> None:
    """Transcribe recordings to ASR hypotheses. With --out, an interrupted run can be resumed."""

    def transcribe_all(transcriber: Transcriber) -> Iterable[Dialogue]:
        from ...models.speech import transcription

        return transcription.transcribe_recordings(audio, transcriber)

    validate_output_path(output_path, audio)
    _run_transcription(transcribe_all, recognisers or (), n_best, output_path)


@speech_app.command("speak", epilog=format_help_examples("speak written.csv --out spoken.jsonl"))
def speak_command(
    dialogues: Annotated[Path, typer.Argument(help="Transcripts ('user'), in any format that ingest reads.")],
    output_path: OutputFileOption = None,
    recognisers: RecogniserOptions = None,
    n_best: NBestOption = 1,
    voices: Annotated[
        list[str] | None, typer.Option("--voice", metavar="NAME", help="A Piper voice or .onnx file; repeatable.")
    ] = None,
    columns: ColumnOptions = None,
    encoding: EncodingOption = None,
) -> None:
    """Add hypotheses to text-only dialogues by TTS and ASR. With --out, an interrupted run can be resumed."""
    from ...data_contracts.readers.corpus import read_corpus
    from ...data_contracts.readers.table_rows import parse_columns
    from ...models import speech

    speech.require_extra("speech")
    validate_output_path(output_path, [dialogues])
    text_dialogues = list(read_corpus([dialogues], columns=parse_columns(columns or ()), encoding=encoding))
    if not any(turn.user for dialogue in text_dialogues for turn in dialogue.turns):
        raise RehearError(f"{dialogues}: no turn has a transcript ('user') to synthesize")

    def transcribe_all(transcriber: Transcriber) -> Iterable[Dialogue]:
        from ...models.speech import synthesis

        return synthesis.synthesize_dialogues(text_dialogues, transcriber, voices or synthesis.DEFAULT_VOICES)

    _run_transcription(transcribe_all, recognisers or (), n_best, output_path)


def _run_transcription(
    transcribe: Callable[[Transcriber], Iterable[Dialogue]], specs: Sequence[str], n_best: int, output_path: Path | None
) -> None:
    from ...models import speech

    speech.require_extra("asr")
    from ...models.speech.recognisers import open_transcriber, parse_recognisers

    cache_path = output_path.with_name(f"{output_path.name}.progress") if output_path else None
    if cache_path:
        prepare_output_path(cache_path)
        if cache_path.exists():
            print(f"Resuming from {cache_path}.", file=sys.stderr)
        cache_path.touch(0o600)  # it holds hypotheses; SQLite gives its journal the same mode
    with open_transcriber(parse_recognisers(specs), n_best, cache_path) as transcriber:
        write_output(transcribe(transcriber), output_path)
    if cache_path:
        cache_path.unlink()
