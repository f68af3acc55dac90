"""Turn-by-turn TripPy decoding."""

from collections.abc import Iterator, Sequence

import torch

from ....data_contracts.dialogues import Dialogue, Turn
from ..inference import track_turn_by_turn
from ..prompts import State
from .features import EncodedTurn, Gate, SlotUpdate, TrippyExample, TrippyFeaturizer
from .model import TrippyLogits, TrippyModel

_BATCH_TOKENS = 4096


@torch.no_grad()
def track_dialogues(model: TrippyModel, featurizer: TrippyFeaturizer, dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    """Predict each turn's state from the text up to that turn and the tracker's own previous state."""

    def predict_states(inputs: Sequence[tuple[State, Sequence[Turn]]]) -> list[State]:
        turns = [featurizer.encode_turn(state, context) for state, context in inputs]
        batches = model.iterate_batches(map(featurizer.build_example, turns), TrippyExample.to_sequences, _BATCH_TOKENS)
        logits = (TrippyLogits(*row) for batch in batches for row in zip(*(t.cpu() for t in model(batch)), strict=True))
        return [featurizer.apply_updates(t, _decode_updates(t, row)) for t, row in zip(turns, logits, strict=True)]

    return track_turn_by_turn(predict_states, dialogues)


def _decode_updates(turn: EncodedTurn, logits: TrippyLogits) -> Iterator[SlotUpdate]:
    """Decode the `logits` of one turn. A span is the best pair of a start and an end word in one utterance."""
    spans = [
        (words[first], words[last]) for text, words in turn.utterances for _, first, last in text.iterate_phrases()
    ]
    starts, ends = [start for start, _ in spans], [end for _, end in spans]
    for slot_index, gate in enumerate(map(Gate, logits.gates.argmax(1).tolist())):
        if gate == Gate.SPAN and spans:
            scores = logits.starts[slot_index, starts] + logits.ends[slot_index, ends]
            yield SlotUpdate(slot_index, gate, *spans[int(scores.argmax())])
        elif gate not in (Gate.NONE, Gate.SPAN):
            yield SlotUpdate(slot_index, gate, source_index=int(logits.sources[slot_index].argmax()))
