"""Pairs transcribed utterances with simulated name lists of many kinds and sizes.

The prior probability that a listed name was spoken differs by orders of magnitude between lists, and a scorer
that is fitted on one kind fails on another. Users' lists also lack most of what callers say, so the simulated
lists omit spoken names and contain look-alikes of words that were recognized correctly.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from wordfreq import iter_wordlist

from ....data_contracts.utterances import Utterance
from ...repair.name_table import NameTable
from ...text.word_frequency import get_zipf_frequency
from .corpora import find_rare_words, find_spoken_names, has_words
from .synthetic_cases import CaseGenerator

# Ranks in the English frequency list: from Zipf 4.3 down to about 1.2.
_FIRST_RARE_RANK, _LAST_RARE_RANK = 4000, 260_000
_CASE_WEIGHTS = {"look_alike": 3, "rare_look_alike": 4, "common_look_alike": 2, "joined_look_alike": 1, "split_name": 1}
_LISTED_FRACTION = 0.7
_UNCASED_FRACTION = 0.35
_ERROR_FREE_SAMPLE_FRACTION = 0.15


@dataclass(frozen=True)
class ListedUtterance:
    """An utterance with a name list. Its first hypothesis is the one to repair.

    Attributes:
        list_kind: How the list was built, by which the training examples are weighted.
        weight: The inverse of the probability with which the utterance was sampled.
    """

    utterance: Utterance
    table: NameTable
    list_kind: str
    weight: float = 1.0


class ListSimulator:
    """Builds name lists from references, `distractor_names` and the rare words of English."""

    def __init__(self, distractor_names: Sequence[str], seed: int) -> None:
        self._rng = random.Random(seed)
        self._distractor_names = distractor_names
        ranked_words = islice(iter_wordlist("en"), _FIRST_RARE_RANK, _LAST_RARE_RANK)
        self._rare_words = [word for word in ranked_words if word.isascii() and word.isalpha() and len(word) > 3]
        self._cases = CaseGenerator(self._rare_words, distractor_names, self._rng)

    def simulate_lists(self, utterances: Sequence[Utterance]) -> Iterator[ListedUtterance]:
        """Yield each sampled utterance with a list of each kind."""
        dialogues = defaultdict(list)
        for utterance in utterances:
            dialogues[utterance.dialogue_id].append(utterance)
        for group in self._group_dialogues(list(dialogues.values())):
            table = self._build_shared_table(group)
            for utterance in group:
                if utterance.names is not None:
                    yield ListedUtterance(utterance, NameTable(utterance.names, {}), "benchmark")
                terms = [*find_spoken_names(utterance), *find_rare_words(utterance.reference)]
                has_error = not all(has_words(text, term) for term in terms for text in utterance.hypotheses)
                weight = 1.0 if has_error else 1 / _ERROR_FREE_SAMPLE_FRACTION
                if self._rng.random() * weight >= 1:
                    continue
                yield ListedUtterance(self._vary_hypotheses(utterance), table, "shared", weight)
                if terms:
                    names = [self._vary_number(term) for term in terms if self._rng.random() < _LISTED_FRACTION]
                    yield ListedUtterance(self._vary_hypotheses(utterance), self._pad_list(names), "short", weight)
                for _ in range(2):
                    yield from self._simulate_case(utterance, _CASE_WEIGHTS)

    def simulate_name_variants(self, utterances: Sequence[Utterance]) -> Iterator[ListedUtterance]:
        """Yield `utterances` with a listed name that is spelled by its sound, or that differs in one frequent word."""
        for utterance in utterances:
            yield from self._simulate_case(utterance, {"respelled_name": 2, "sibling_name": 1})

    def _simulate_case(self, utterance: Utterance, kind_weights: Mapping[str, int]) -> Iterator[ListedUtterance]:
        if generated := self._cases.generate_case(self._vary_hypotheses(utterance), kind_weights):
            list_kind, (utterance, spoken_words, name) = generated
            utterance = replace(utterance, spoken_names=(" ".join(spoken_words),))
            yield ListedUtterance(utterance, self._pad_list([name]), list_kind)

    def _group_dialogues(self, dialogues: Sequence[list[Utterance]]) -> Iterator[list[Utterance]]:
        """Yield groups of about 400 utterances that share a list, as the calls to one business do."""
        group: list[Utterance] = []
        for dialogue in dialogues:
            group += dialogue
            if len(group) >= 400 or dialogue is dialogues[-1]:
                yield group
                group = []

    def _build_shared_table(self, utterances: Sequence[Utterance]) -> NameTable:
        terms = {name for utterance in utterances for name in find_spoken_names(utterance)}
        if self._rng.random() < 0.3:
            terms.update(word for utterance in utterances for word in find_rare_words(utterance.reference))
        names = [term for term in sorted(terms) if self._rng.random() < _LISTED_FRACTION]
        distractor_count = min(int(10 ** self._rng.uniform(2, 4.7)), len(self._distractor_names))
        return NameTable([*names, *self._rng.sample(self._distractor_names, distractor_count)], {})

    def _pad_list(self, names: Sequence[str]) -> NameTable:
        """Return a table of `names` with up to 300 distractors."""
        pool = self._rng.choice([self._distractor_names, self._rare_words])
        return NameTable([*names, *self._rng.choices(pool, k=int(10 ** self._rng.uniform(-0.5, 2.5)))], {})

    def _vary_number(self, term: str) -> str:
        """Usually return the singular of a plural `term`, which is what a list would contain."""
        is_plural = term.endswith("s") and get_zipf_frequency(term[:-1]) > max(get_zipf_frequency(term) - 0.5, 0)
        return term[:-1] if is_plural and self._rng.random() < 0.6 else term

    def _vary_hypotheses(self, utterance: Utterance) -> Utterance:
        """Shuffle the recognisers, and at random drop the others, the case and the punctuation."""
        hypotheses = self._rng.sample(utterance.hypotheses, len(utterance.hypotheses))
        if self._rng.random() < 0.5:
            hypotheses = hypotheses[:1]
        if self._rng.random() < _UNCASED_FRACTION:
            hypotheses[0] = re.sub(r"[.,?!](?= |$)", "", hypotheses[0].lower())
        return replace(utterance, hypotheses=tuple(hypotheses))

    def simulate_lookup_lists(self, utterances: Sequence[Utterance], names: Sequence[str]) -> Iterator[ListedUtterance]:
        """Yield each of `utterances`, whose reference is one of `names`, with lists of several sizes."""
        spoken_names = sorted({utterance.reference for utterance in utterances})
        other_names = sorted(set(names) - set(spoken_names))
        for fraction in (1, 1, 0.3, 0.03):
            listed = [name for name in spoken_names if self._rng.random() < 0.85]
            table = NameTable([*listed, *self._rng.sample(other_names, int(fraction * len(other_names)))], {})
            for utterance in utterances:
                # Most recognisers return only a few hypotheses.
                hypotheses = utterance.hypotheses[: self._rng.choice([1, 3, 5, 20, 20, 20])]
                yield ListedUtterance(replace(utterance, hypotheses=hypotheses), table, "lookup")
