"""Generates synthetic names by splicing observed names at syllable boundaries."""

import re
from collections.abc import Collection, Mapping, Sequence
from random import Random

from ..text.normalization import normalize_text

_NAME_POOL_SIZE = 3000
_SYLLABLE_BOUNDARY = re.compile(r"(?i)(?<=[aeiouy])(?=[^\W\daeiouy])|(?<=[^\W\daeiouy])(?=[^\W\daeiouy][aeiouy])")


def generate_synthetic_names(
    names_by_type: Mapping[str, Sequence[str]], excluded_names: Collection[str], seed: int
) -> list[tuple[str, str]]:
    """Return (entity type, name) pairs: the given names, with short lists extended by spliced names.

    A model memorizes a small set of names. With thousands it learns to copy from its input, which unseen names require.
    """
    rng, excluded = Random(seed), set(map(normalize_text, excluded_names))
    entries = []
    for entity_type, names in names_by_type.items():
        fragments = [
            (name[: boundary.start()], name[boundary.start() :])
            for name in names
            for boundary in _SYLLABLE_BOUNDARY.finditer(name)
            if boundary.start() > 1
        ]
        spliced = (
            rng.choice(fragments)[0] + rng.choice(fragments)[1]
            for _ in range(_NAME_POOL_SIZE - len(names) if fragments else 0)
        )
        entries += [
            (entity_type, name) for name in dict.fromkeys([*names, *spliced]) if normalize_text(name) not in excluded
        ]
    return entries
