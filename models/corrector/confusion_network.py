"""Serializes N-best lists as one confusion network, aligned to the first hypothesis:

    how ( * ah | now & about [ a & thai food

`(` opens the alternatives to the preceding word, `[` opens the insertions between two words, and `&` closes both.
A symbol before each alternative encodes its weight, and a symbol without a word is a deletion. Ten hypotheses take
about as many tokens as five concatenated ones.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import exp

from ...data_contracts.dialogues import Hypothesis
from ..text.alignment import find_diff_spans
from ..text.normalization import split_words

_MAX_ALTERNATIVES = 4
_WEIGHT_SYMBOLS = ((0.25, "*"), (0.12, "+"), (0.0, "|"))


def format_confusion_network(nbest_lists: Sequence[Sequence[Hypothesis]]) -> str:
    (backbone, _), *weighted_hypotheses = [
        (split_words(hypothesis.text), weight / len(nbest_lists))
        for nbest in nbest_lists
        for hypothesis, weight in zip(nbest, _compute_hypothesis_weights(nbest), strict=True)
    ]
    # Backbone word n has position 2n + 1. Even positions are the insertion points between words.
    alternatives: defaultdict[int, dict[str, float]] = defaultdict(Counter)  # type: ignore[arg-type]
    for words, weight in weighted_hypotheses:
        for start, end, left, right in find_diff_spans(backbone, words):
            aligned = words[left:right]
            aligned = aligned if len(aligned) == end - start else [" ".join(aligned), *[""] * (end - start - 1)]
            for offset, text in enumerate(aligned):
                alternatives[2 * (start + offset) + (start < end)][text] += weight
    tokens = []
    for position in range(2 * len(backbone) + 1):
        tokens += [backbone[position // 2]] if position % 2 else []
        if ranked := sorted(alternatives[position].items(), key=lambda item: -item[1])[:_MAX_ALTERNATIVES]:
            group = [token for text, weight in ranked for token in (_get_weight_symbol(weight), text)]
            # The symbol of the lowest weight is omitted before the first alternative.
            tokens += ["(" if position % 2 else "[", *group[group[0] == _WEIGHT_SYMBOLS[-1][1] :], "&"]
    return " ".join(filter(None, tokens))


def _compute_hypothesis_weights(hypotheses: Sequence[Hypothesis]) -> list[float]:
    """Average the softmax of the scores with a uniform distribution, because scores are uncalibrated or missing."""
    scores = [hypothesis.score for hypothesis in hypotheses if hypothesis.score is not None]
    scores = scores if len(scores) == len(hypotheses) else [-rank for rank in range(len(hypotheses))]
    likelihoods = [exp(score - max(scores)) for score in scores]
    return [(likelihood / sum(likelihoods) + 1 / len(likelihoods)) / 2 for likelihood in likelihoods]


def _get_weight_symbol(weight: float) -> str:
    return next((symbol for min_weight, symbol in _WEIGHT_SYMBOLS if weight > min_weight), _WEIGHT_SYMBOLS[-1][1])
