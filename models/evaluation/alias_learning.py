"""Adapts name repair to a user's transcripts: a recurring misrecognition of a name becomes an alias."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ...data_contracts.dialogues import Dialogue, take_dialogues
from ...data_contracts.model_directory import ModelNames, PipelineConfig
from ..pipeline.loading import PipelineModels
from ..pipeline.name_registry import IndexedNames, NameRegistry
from ..pipeline.pipeline import Pipeline
from ..pipeline.turn_processor import TurnProcessor
from ..repair.mentions import list_one_best_texts
from ..repair.name_table import NameTable
from ..repair.phrases import analyze_phrase, split_name_words
from ..repair.span_candidates import SentenceSearch
from ..repair.spans import list_spans, tokenize_sentence
from ..scoring.metrics import compute_metrics
from ..text.alignment import get_aligned_words, lowercase_preserving_offsets
from ..text.normalization import normalize_text

_MAX_TURN_COUNT = 20_000
_MAX_ALIAS_TOKENS = 4
# An alias is applied without a score, so it must almost always stand for its name. The estimate adds one
# counterexample, and therefore needs four occurrences.
_MIN_PRECISION = 0.8


def adapt_names(
    names: ModelNames, config: PipelineConfig, train: Sequence[Dialogue], dev: Sequence[Dialogue]
) -> ModelNames:
    """Return `names` with the aliases that `train` shows, if they lower the WER of name repair on `dev`."""
    dictionary = IndexedNames(names)
    if not dictionary.entity_types:
        return names
    learned_aliases = learn_aliases(dictionary.get_index(dictionary.entity_types).table, train)
    if not learned_aliases:
        return names
    adapted_names = names.add_aliases(learned_aliases)

    def compute_wer(candidate: ModelNames) -> float:
        pipeline = Pipeline(TurnProcessor(config, PipelineModels()), NameRegistry(IndexedNames(candidate)))
        return compute_metrics(dev, pipeline.predict(dev)).get("wer", 0)

    return adapted_names if dev and compute_wer(adapted_names) < compute_wer(names) else names


def learn_aliases(table: NameTable, dialogues: Iterable[Dialogue]) -> list[tuple[str, str]]:
    """Return (name, text) pairs for the texts in the 1-bests that almost always stand for a name of `table`."""
    pairs = [
        (turn.user, normalize_text(one_best))
        for dialogue in take_dialogues(dialogues, _MAX_TURN_COUNT)
        for turn in dialogue.turns
        if turn.user
        for one_best in list_one_best_texts(turn)
    ]
    error_counts: Counter[tuple[str, str]] = Counter()
    for reference, one_best in pairs:
        if normalize_text(reference) != one_best:
            error_counts.update(_find_misrecognitions(table, reference, one_best))
    recurring = {pair: count for pair, count in error_counts.items() if count / (count + 1) >= _MIN_PRECISION}
    if not recurring:
        return []
    # Aliases match by spelling key, so that is how their occurrences are counted.
    occurrence_counts = Counter(
        span.spelling for _, text in pairs for span in list_spans(text, tokenize_sentence(text), _MAX_ALIAS_TOKENS)
    )
    aliases = []
    for (name, text), count in sorted(recurring.items()):
        spelling = analyze_phrase(split_name_words(text)).spelling
        occurrence_count = occurrence_counts[spelling]
        is_precise = occurrence_count and count / (occurrence_count + 1) >= _MIN_PRECISION
        if is_precise and spelling not in table.entries_by_spelling:
            aliases.append((name, text))
    return aliases


def _find_misrecognitions(table: NameTable, reference: str, one_best: str) -> list[tuple[str, str]]:
    """Return each name in `reference` with the different words that `one_best` has in its position."""
    tokens, lowercase_reference = tokenize_sentence(reference), lowercase_preserving_offsets(reference)
    misrecognitions = []
    for span, entry in SentenceSearch(table, reference, tokens, (), "").exact_matches:
        text = get_aligned_words(lowercase_reference, tokens[span.first].start, tokens[span.last].end, one_best)
        # Digits may be a caller's private number, which a model file must not hold.
        if not span.suffix and not any(map(str.isdigit, text)) and split_name_words(text) not in ((), span.words):
            misrecognitions.append((table.get_name(entry, [span.words]), text))
    return misrecognitions
