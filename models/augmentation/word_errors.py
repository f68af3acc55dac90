"""Models one recogniser's word errors. Words in the training pairs get their observed confusions.

An unseen word, such as a name, gets the error rate of the rare training words in the same Zipf frequency band.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import time
from itertools import accumulate
from random import Random
from typing import Any, NamedTuple, Self

from ..text.alignment import find_diff_spans, get_aligned_words
from ..text.normalization import normalize_text
from ..text.numbers import number_to_words
from ..text.time_normalization import find_time_spans
from ..text.word_frequency import get_zipf_frequency
from .character_errors import CharacterErrorModel
from .time_errors import TimeErrorModel

_MAX_PHRASE_LENGTH = 3
_MAX_RARE_COUNT = 4
_FREQUENCY_BAND_COUNT = 6


class TranscriptPair(NamedTuple):
    transcript: str
    hypothesis: str
    slot_words: Collection[str] = ()
    """Holds the words of the turn's slot values. A rare one is treated as part of a name."""


@dataclass(frozen=True)
class WordErrorModel:
    seen: dict[str, int]
    """Counts each word, and each phrase with an observed error, excluding occurrences inside a longer error."""
    mistakes: dict[str, dict[str, int]]
    unknown: list[float]
    """Holds the error probability of an unseen word, per Zipf frequency band."""
    in_names: list[float]
    """Holds the same probability for a rare word in a name, where context does not help the recogniser."""
    spelled: float
    """Holds the fraction of numbers below 100 that are output as words."""
    letters: CharacterErrorModel
    clock: TimeErrorModel

    @classmethod
    def from_pairs(cls, pairs: Sequence[TranscriptPair]) -> Self:
        word_counts = Counter(word for pair in pairs for word in normalize_text(pair.transcript).split())
        phrase_counts: Counter[str] = Counter()
        confusions: defaultdict[str, Counter[str]] = defaultdict(Counter)
        word_pairs: list[tuple[str, str, bool]] = []
        time_pairs: list[tuple[time, str]] = []
        for transcript, hypothesis, slot_words in pairs:
            tokens, times = _tokenize_transcript(transcript)
            for start, outputs in _align_tokens(tokens, normalize_text(hypothesis).split()):
                indices = range(start, start + len(outputs))
                time_pairs += [(times[i], output) for i, output in zip(indices, outputs, strict=True) if i in times]
                aligned = [(i, output) for i, output in zip(indices, outputs, strict=True) if i not in times]
                word_pairs += [(tokens[i], output, tokens[i] in slot_words) for i, output in aligned]
                # A phrase with a rare word is unlikely to recur, so its words are counted separately.
                frequent_count = sum(word_counts[tokens[i]] > _MAX_RARE_COUNT for i, _ in aligned)
                is_phrase = frequent_count == len(outputs) <= _MAX_PHRASE_LENGTH
                for phrase_pairs in [aligned] if is_phrase else [[pair] for pair in aligned]:
                    phrase_start = phrase_pairs[0][0]
                    # Sampling tries the longest phrase first, so shorter phrases inside an error are not counted.
                    lengths = range(len(phrase_pairs), min(_MAX_PHRASE_LENGTH, len(tokens) - phrase_start) + 1)
                    phrase_counts.update(" ".join(tokens[phrase_start : phrase_start + length]) for length in lengths)
                    reference = " ".join(tokens[i] for i, _ in phrase_pairs)
                    if reference != (phrase_output := " ".join(output for _, output in phrase_pairs if output)):
                        confusions[reference][phrase_output] += 1

        rare_pairs = [pair for pair in word_pairs if word_counts[pair[0]] <= _MAX_RARE_COUNT and not pair[0].isdigit()]
        spelled_flags = [
            output == number_to_words(int(reference))
            for reference, output, _ in word_pairs
            if _is_small_number(reference)
        ]
        unknown_rates = _estimate_band_error_rates(
            [pair for pair in rare_pairs if not pair[2]], [0] * _FREQUENCY_BAND_COUNT
        )
        return cls(
            {phrase: count for phrase, count in phrase_counts.items() if " " not in phrase or phrase in confusions},
            dict(confusions),
            unknown_rates,
            _estimate_band_error_rates([pair for pair in rare_pairs if pair[2]], unknown_rates),
            sum(spelled_flags) / max(1, len(spelled_flags)),
            CharacterErrorModel.from_pairs((reference, output) for reference, output, _ in rare_pairs if output),
            TimeErrorModel.from_pairs(time_pairs),
        )

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        submodels: dict[str, Any] = {"letters": CharacterErrorModel(**fields["letters"])}
        submodels["clock"] = TimeErrorModel(
            **fields["clock"] | {"letters": CharacterErrorModel(**fields["clock"]["letters"])}
        )
        return cls(**fields | submodels)

    def corrupt_transcript(self, transcript: str, rng: Random, slot_words: Collection[str] = ()) -> str:
        """Return a simulated hypothesis for `transcript`, in lower case and without sentence punctuation."""
        tokens, times = _tokenize_transcript(transcript)
        outputs, index = [], 0
        while index < len(tokens):
            if index in times:
                length, text = 1, self.clock.corrupt_time(times[index], tokens[index], rng)
            else:
                window = tokens[index : index + _MAX_PHRASE_LENGTH]
                length, text = self._sample_phrase(window, rng, is_slot_word=window[0] in slot_words)
            outputs.append(text)
            index += length
        return " ".join(filter(None, outputs))

    def _sample_phrase(self, tokens: Sequence[str], rng: Random, *, is_slot_word: bool) -> tuple[int, str]:
        """Return the number of leading `tokens` consumed and the hypothesis text sampled for them."""
        word = tokens[0]
        is_unseen = self.seen.get(word, 0) <= (_MAX_RARE_COUNT if is_slot_word else 0)
        for length in range(len(tokens), int(is_unseen), -1):
            phrase = " ".join(tokens[:length])
            if (counts := self.mistakes.get(phrase)) and rng.random() * self.seen[phrase] < sum(counts.values()):
                return length, rng.choices(list(counts), list(counts.values()))[0]
        if not is_unseen:
            return 1, word
        if _is_small_number(word):
            return 1, number_to_words(int(word)) if rng.random() < self.spelled else word
        is_error = rng.random() < (self.in_names if is_slot_word else self.unknown)[_get_frequency_band(word)]
        return 1, self.letters.corrupt_text(word, rng) if is_error else word


def _estimate_band_error_rates(word_pairs: Sequence[tuple[str, str, bool]], priors: Sequence[float]) -> list[float]:
    bands = [
        [reference != output for reference, output, _ in word_pairs if _get_frequency_band(reference) == band]
        for band in range(len(priors))
    ]
    return [(sum(band) + prior) / (len(band) + 1) for band, prior in zip(bands, priors, strict=True)]


def _get_frequency_band(word: str) -> int:
    return min(int(get_zipf_frequency(word)), _FREQUENCY_BAND_COUNT - 1)


def _is_small_number(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) <= 2


def _tokenize_transcript(transcript: str) -> tuple[list[str], dict[int, time]]:
    """Return the tokens, with each time expression as one token, and the parsed times by token index."""
    tokens: list[str] = []
    times, position = {}, 0
    for span in find_time_spans(transcript):
        tokens += normalize_text(transcript[position : span.start]).split()
        times[len(tokens)] = span.parsed_time.time
        tokens.append(normalize_text(transcript[span.start : span.end]))
        position = span.end
    return tokens + normalize_text(transcript[position:]).split(), times


def _align_tokens(tokens: list[str], hypothesis_words: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the start index and per-token outputs of each error span and of each correct token."""
    position = 0
    for start, end, output_start, output_end in find_diff_spans(tokens, hypothesis_words) if tokens else ():
        # Attach an insertion to the adjacent token.
        if start == end and start > position:
            start, output_start = start - 1, output_start - 1
        elif start == end and end < len(tokens):
            end, output_end = end + 1, output_end + 1
        if start < position or start == end:
            continue
        yield from ((index, [tokens[index]]) for index in range(position, start))
        reference, output = " ".join(tokens[start:end]), " ".join(hypothesis_words[output_start:output_end])
        end_offsets = accumulate(len(token) + 1 for token in tokens[start:end])
        outputs = [
            get_aligned_words(reference, end_offset - 1 - len(token), end_offset - 1, output)
            for token, end_offset in zip(tokens[start:end], end_offsets, strict=True)
        ]
        yield start, outputs if end - start > 1 else [output]
        position = end
    yield from ((index, [tokens[index]]) for index in range(position, len(tokens)))
