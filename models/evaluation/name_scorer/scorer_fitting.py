"""Fits the phoneme confusions and the classifiers of a `NameScorer`."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor, nn

from ....data_contracts.utterances import Utterance
from ...repair.name_scorer import NameScorer
from ...repair.phoneme_confusions import SYMBOL_COUNT, PhonemeConfusions, encode_phonemes
from ...repair.phrases import analyze_phrase, pronounce_word, split_name_words
from ...text.alignment import find_diff_spans
from ...text.perceptron import Perceptron
from ...text.weight_files import Arrays
from ...text.word_frequency import COMMON_WORD_ZIPF
from .corpora import find_spoken_names
from .examples import ExampleSet, extract_detection_examples, extract_lookup_examples
from .list_simulation import ListSimulator
from .perceptron_training import train_perceptron

# The two smaller classifiers need only every nth simulated list.
_PREFILTER_STRIDE, _LOOKUP_STRIDE = 7, 3
_VARIANT_STRIDE = 6
_MAX_ERROR_WORDS = 3
_MIN_PHONEME_SIMILARITY = 0.4
_SMOOTHING_COUNT = 0.5


def extract_training_data(
    corpora: Sequence[Sequence[Utterance]],
    lookups: Sequence[Utterance],
    distractor_names: Sequence[str],
    *,
    lookup_names: Sequence[str],
    seed: int,
) -> Arrays:
    """Fit the parts that features depend on, and return them with the examples that `fit_name_scorer` takes.

    Args:
        corpora: Transcribed sentences. A list that several dialogues share never spans two corpora.
        lookups: Spoken names with N-best lists.
        distractor_names: Names that nobody says. Those of the references are added to them.
        lookup_names: The list that `lookups` were spoken from.
        seed: The seed of the simulation and of training.
    """
    utterances = [utterance for corpus in corpora for utterance in corpus]
    spoken_names = (name for utterance in utterances for name in find_spoken_names(utterance))
    names = sorted({*distractor_names, *spoken_names})
    simulator = ListSimulator(names, seed)
    items = [item for corpus in corpora for item in simulator.simulate_lists(corpus)]
    retrieval_examples = extract_detection_examples(items[::_PREFILTER_STRIDE], None)
    prefilter = fit_classifier(retrieval_examples, {}, (24,), epoch_count=4, seed=seed, weight_decay=0.01)
    confusions = fit_phoneme_confusions(utterances)
    # Feature extraction reads only the confusions and the prefilter.
    scorer = NameScorer(confusions, prefilter, prefilter, prefilter)
    lookup_items = [item for i, item in enumerate(items) if item.utterance.system_text or i % _LOOKUP_STRIDE == 0]
    lookup_items += simulator.simulate_lookup_lists(lookups, lookup_names)
    variants = list(ListSimulator(names, seed + 1).simulate_name_variants(utterances[::_VARIANT_STRIDE]))
    items += variants
    lookup_items += variants[::_LOOKUP_STRIDE]
    return {
        "confusion_costs": confusions.costs,
        **prefilter.to_arrays("prefilter"),
        **extract_detection_examples(items, scorer).to_arrays("detection"),
        **extract_lookup_examples(lookup_items, scorer).to_arrays("lookup"),
    }


def fit_name_scorer(
    training_data: Arrays, detector_weights: Mapping[str, float], matcher_weights: Mapping[str, float], *, seed: int
) -> NameScorer:
    """Train the detector and the matcher on the result of `extract_training_data`, with weights by list kind."""
    detection, lookup = (ExampleSet.from_arrays(training_data, prefix) for prefix in ("detection", "lookup"))
    return NameScorer(
        PhonemeConfusions(training_data["confusion_costs"]),
        Perceptron.from_arrays(training_data, "prefilter"),
        fit_classifier(detection, detector_weights, (128, 48), epoch_count=22, seed=seed, weight_decay=0.25),
        fit_classifier(lookup, matcher_weights, (64, 32), epoch_count=40, seed=seed, weight_decay=1.0),
    )


def fit_phoneme_confusions(utterances: Iterable[Utterance]) -> PhonemeConfusions:
    """Count phoneme edits in misrecognized rare words. A cost is the log odds of a match against the edit."""
    counts = np.full((SYMBOL_COUNT, SYMBOL_COUNT), _SMOOTHING_COUNT)
    for utterance in utterances:
        reference = split_name_words(utterance.reference)
        for hypothesis in map(split_name_words, utterance.hypotheses):
            for start, end, other_start, other_end in find_diff_spans(reference, hypothesis):
                phrases = reference[start:end], hypothesis[other_start:other_end]
                if not all(0 < len(words) <= _MAX_ERROR_WORDS for words in phrases):
                    continue
                spoken, recognized = (encode_phonemes("".join(map(pronounce_word, words))) for words in phrases)
                is_rare = analyze_phrase(phrases[0]).min_zipf < COMMON_WORD_ZIPF
                if is_rare and Levenshtein.normalized_similarity(spoken, recognized) >= _MIN_PHONEME_SIMILARITY:
                    for block in Levenshtein.opcodes(spoken, recognized):
                        rows = list(spoken[block.src_start : block.src_end]) or 0
                        columns = list(recognized[block.dest_start : block.dest_end]) or 0
                        np.add.at(counts, (rows, columns), 1)
    # An insertion competes with all matches. The floor keeps unseen symbols from being interchangeable.
    counts[0, 0] = np.trace(counts)
    match_counts = np.maximum(counts.diagonal(), 100 * _SMOOTHING_COUNT)
    costs = np.maximum(np.log(match_counts[:, None] / counts), 0)
    np.fill_diagonal(costs, 0)
    return PhonemeConfusions(costs.astype(np.float32))


def fit_classifier(
    examples: ExampleSet,
    list_weights: Mapping[str, float],
    hidden_sizes: Sequence[int],
    *,
    epoch_count: int,
    seed: int,
    weight_decay: float,
) -> Perceptron:
    """Minimize the cross-entropy of a softmax over each group's candidates and a null candidate with logit 0.

    The weights of `examples`, times `list_weights` by their kind of list, set the prior that the
    probabilities are calibrated for.
    """
    mean, deviation = np.nanmean(examples.features, (0, 1)), np.nanstd(examples.features, (0, 1))
    deviation = np.maximum(deviation, 0.1)
    is_padding = torch.from_numpy(np.isnan(examples.features[..., 0]))
    inputs = torch.from_numpy(np.nan_to_num((examples.features - mean) / deviation))
    labels = torch.from_numpy(examples.labels)
    weights = torch.from_numpy(examples.weights) * torch.tensor(
        [list_weights.get(k, 1.0) for k in examples.list_kinds.tolist()]
    )
    weights /= weights.mean()

    def compute_loss(model: nn.Module, batch: Tensor) -> Tensor:
        logits = model(inputs[batch]).squeeze(-1).masked_fill(is_padding[batch], -torch.inf)
        losses = nn.functional.cross_entropy(nn.functional.pad(logits, (1, 0)), labels[batch], reduction="none")
        return (losses * weights[batch]).mean()

    layer_sizes = (inputs.shape[-1], *hidden_sizes, 1)
    classifier = train_perceptron(
        layer_sizes, compute_loss, len(labels), epoch_count=epoch_count, seed=seed, weight_decay=weight_decay
    )
    # Standardization is linear, so the first layer absorbs it.
    (weight, bias), *other_layers = classifier.layers
    weight = (weight / deviation[:, None]).astype(np.float16).astype(np.float32)
    return Perceptron(((weight, bias - mean @ weight), *other_layers))
