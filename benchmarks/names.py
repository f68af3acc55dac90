"""Compares `NameIndex` with rapidfuzz: lookup latency, scaling to a million names, and error counts.

python benchmarks/names.py --data DIR
"""

import random
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, Any

import typer
from rapidfuzz import fuzz, process
from rapidfuzz.distance import JaroWinkler, Levenshtein

from rehear.data_contracts.readers.corpus import read_corpus, select_dialogues
from rehear.data_contracts.readers.name_lists import read_name_list
from rehear.models import NameIndex
from rehear.models.repair.mentions import Mention, find_mentions
from rehear.models.text.normalization import normalize_text

SCORERS: dict[str, Any] = {
    "WRatio": fuzz.WRatio,
    "ratio": fuzz.ratio,
    "token_sort_ratio": fuzz.token_sort_ratio,
    "Levenshtein": Levenshtein.normalized_similarity,
    "JaroWinkler": JaroWinkler.similarity,
}


def load_train_stops(data: Path, split: str) -> list[Mention]:
    """Load the mentions of train stops, with Whisper's hypothesis first and wav2vec2's second."""
    dialogues = select_dialogues(read_corpus([data / f"spoken/{split}.jsonl.gz"]), split, None, "whisper")
    return list(find_mentions(dialogues, ("train-departure", "train-destination")))


def extend_names(place_names: Sequence[str], name_count: int) -> list[str]:
    """Extend `place_names` to `name_count` with synthetic names, each a prefix of one and a suffix of another."""
    rng, names = random.Random(0), dict.fromkeys(place_names)
    while len(names) < name_count:
        first, second = rng.choices(place_names, k=2)
        names[first[: rng.randint(3, 8)] + second[-rng.randint(3, 8) :]] = None
    return list(names)


def measure_latency_ms(lookup: Callable[[Any], object], queries: Sequence[Any]) -> float:
    lookup(queries[0])
    start_time = time.process_time()
    for query in queries:
        lookup(query)
    return 1000 * (time.process_time() - start_time) / len(queries)


def measure_index(place_names: list[str], name_count: int, queries: list[tuple[str, ...]]) -> tuple[float, ...]:
    """Return the build seconds, the lookup milliseconds with 1 and 2 hypotheses, and the peak memory in MB."""
    names, start_time = extend_names(place_names, name_count), time.process_time()
    index = NameIndex(names)
    build_seconds = time.process_time() - start_time
    latencies = (measure_latency_ms(index.match, [query[:count] for query in queries]) for count in (1, 2))
    return build_seconds, *latencies, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(data: Annotated[Path, typer.Option(envvar="REHEAR_DATA")], split: str = "test") -> None:
    place_names = list(dict.fromkeys(map(normalize_text, read_name_list(data / "names/us_cities.csv.gz", ["CITY"]))))
    mentions, dictionary = load_train_stops(data, split), set(place_names)
    # Exclude exact dictionary matches from the timings, because NameIndex resolves them at almost no cost.
    queries = [m.hypotheses for m in mentions if dictionary.isdisjoint(m.hypotheses) and all(m.hypotheses)]
    print(f"{len(queries)} misrecognized names\n")
    print("| names | build, s | one hypothesis, ms | two, ms | peak memory, MB |\n" + "| --- " * 5 + "|")
    costs = {}
    for name_count in (30_000, 1_000_000):
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            costs[name_count] = executor.submit(measure_index, place_names, name_count, queries).result()
        print("| {:,} | {:.1f} | {:.3f} | {:.3f} | {:.0f} |".format(name_count, *costs[name_count]))

    print("\n| on 30,000 names, one hypothesis | ms | NameIndex speedup |\n" + "| --- " * 3 + "|")
    names = extend_names(place_names, 30_000)
    for scorer in ("WRatio", "ratio"):
        lookup = partial(process.extract, choices=names, scorer=SCORERS[scorer])
        latency_ms = measure_latency_ms(lookup, [query[0] for query in queries])
        print(f"| `process.extract`, {scorer} | {latency_ms:.3f} | {latency_ms / costs[30_000][1]:.1f}x |")

    unlisted_count = sum(mention.value not in dictionary for mention in mentions)
    print(f"\n| {len(mentions)} train stops, {unlisted_count} outside the {len(place_names):,} place names | errors |")
    print("| --- | --- |")
    index = NameIndex(place_names)
    predictions = {"Whisper 1-best": [mention.hypotheses[0] for mention in mentions]}
    for scorer, function in SCORERS.items():
        predictions[f"`extractOne`, {scorer}"] = [
            match[0] for m in mentions if (match := process.extractOne(m.hypotheses[0], place_names, scorer=function))
        ]
    for label, count in (("one recogniser", 1), ("both recognisers", 2)):
        matches = [(index.match(m.hypotheses[:count], m.context), m.hypotheses[0]) for m in mentions]
        predictions[f"NameIndex, {label}"] = [match.name if match else one_best for match, one_best in matches]
    for label, predicted_names in predictions.items():
        print(f"| {label} | {sum(name != m.value for name, m in zip(predicted_names, mentions, strict=True))} |")


if __name__ == "__main__":
    typer.run(main)
