"""Classifies what a pipeline does to the names in a turn."""

from collections.abc import Collection, Sequence

from ...data_contracts.dialogues import Dialogue, Turn
from ...data_contracts.model_directory import PipelineConfig
from ...data_contracts.slot_values import list_turn_slot_values
from ..text.normalization import contains_phrase, normalize_text, split_words
from ..text.word_frequency import COMMON_WORD_ZIPF, FUNCTION_WORD_ZIPF, get_zipf_frequency

_MAX_NAME_WORDS = 6


def classify_name_outcomes(
    references: Sequence[Dialogue], predictions: Sequence[Dialogue], names: Collection[str], config: PipelineConfig
) -> list[tuple[str, str]]:
    """Return (name, outcome) pairs. The outcomes are keys of `metrics.json`.

    Each name in a reference transcript gets `said`, and one of `kept` (still correct), `recovered` (fixed), `lost`
    (broken) and `missed` (still wrong). A false insertion gets `invented`.
    """
    outcomes = []
    for dialogue, prediction in zip(references, predictions, strict=True):
        for turn, predicted_turn in zip(dialogue.turns, prediction.turns, strict=True):
            if turn.user is None:
                continue
            values = {normalize_text(value) for slot, value in list_turn_slot_values(turn) if slot in config.name_slots}
            texts = (turn.user, turn.one_best, predicted_turn.user or "")
            expected, recognized, predicted = (_extract_name_mentions(text, names, values) for text in texts)
            for name in sorted(expected):
                outcome = (("missed", "recovered"), ("lost", "kept"))[name in recognized][name in predicted]
                outcomes += [(name, "said"), (name, outcome)]
            outcomes += [(name, "invented") for name in find_false_insertions(turn, texts[-1], names)]
    return outcomes


def find_false_insertions(turn: Turn, prediction: str, names: Collection[str]) -> list[str]:
    """Return the `names` in `prediction` that are in neither the reference nor the 1-best of `turn`."""
    # A name that is a common word counts here, because an edit has introduced it.
    mentions = _extract_name_mentions(prediction, names, (), max_zipf=FUNCTION_WORD_ZIPF)
    texts = (turn.user or "", turn.one_best)
    return sorted(name for name in mentions if not any(contains_phrase(text, name) for text in texts))


def _extract_name_mentions(
    text: str, names: Collection[str], slot_values: Collection[str], *, max_zipf: float = COMMON_WORD_ZIPF - 1
) -> set[str]:
    """Return the leftmost longest matches. A phrase of common words is a name only if it is in `slot_values`."""
    words, mentions, start = split_words(text), set(), 0
    while start < len(words):
        ngrams = (words[start:end] for end in range(min(start + _MAX_NAME_WORDS, len(words)), start, -1))
        matches = (
            ngram
            for ngram in ngrams
            if " ".join(ngram) in slot_values
            or (" ".join(ngram) in names and min(map(get_zipf_frequency, ngram)) < max_zipf)
        )
        mentions.add(" ".join(match := next(matches, [])))
        start += len(match) or 1
    return mentions - {""}
