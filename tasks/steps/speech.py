"""Defines steps that require the `asr` or `speech` extra. An interrupted step resumes from its transcription cache."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...data_contracts.artifacts import Artifact, Source, Workspace
from ...data_contracts.dialogues import take_dialogues
from ...data_contracts.errors import RehearError
from ...data_contracts.turns_table import TURNS_TABLE, load_dialogues, write_turns
from ..execution.step import HeavyStep

_TRANSCRIPTION_CACHE_FILE = "transcriptions.sqlite"


@HeavyStep
def transcribe_audio(
    workspace: Workspace, turns: Artifact, audio: Sequence[Source], recogniser: str, role: str
) -> None:
    """Add the hypotheses of `recogniser` under the name `role`, from the audio in DSTC11's HDF5 files."""
    from ...models.speech.recognisers import open_transcriber, parse_recognisers
    from ...models.speech.transcription import transcribe_dstc11_audio

    dialogues = {dialogue.id: dialogue for dialogue in load_dialogues(turns.path)}
    with open_transcriber(
        parse_recognisers([recogniser]), 1, workspace.scratch / _TRANSCRIPTION_CACHE_FILE
    ) as transcriber:
        for transcribed in (
            d for file in audio for d in transcribe_dstc11_audio(Path(file.location), transcriber, set(dialogues))
        ):
            turn_pairs = zip(dialogues[transcribed.id].turns, transcribed.turns, strict=True)
            merged_turns = (replace(turn, asr={role: asr_turn.hypotheses, **turn.asr}) for turn, asr_turn in turn_pairs)
            dialogues[transcribed.id] = dialogues[transcribed.id].with_turns(merged_turns)
    write_turns(dialogues.values(), workspace.out / TURNS_TABLE.file_name)


@HeavyStep
def synthesize_and_transcribe(
    workspace: Workspace, turns: Artifact, turn_limit: int, shard_index: int, shard_count: int
) -> None:
    """Synthesize and transcribe one shard of the leading dialogues that total `turn_limit` turns."""
    from ...models import speech

    speech.require_extra("speech")
    from ...models.speech.recognisers import open_transcriber
    from ...models.speech.synthesis import synthesize_dialogues

    if not (dialogues := take_dialogues(load_dialogues(turns.path), turn_limit)):
        raise RehearError("cannot synthesize speech: the turns table has 0 dialogues")
    with open_transcriber(speech.DEFAULT_ASR_MODELS, 1, workspace.scratch / _TRANSCRIPTION_CACHE_FILE) as transcriber:
        write_turns(
            synthesize_dialogues(dialogues[shard_index::shard_count], transcriber),
            workspace.out / TURNS_TABLE.file_name,
        )
