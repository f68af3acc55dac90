"""Loads the splits and the name dictionaries of a flow, and adds missing hypotheses."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, get_args

from ...data_contracts.artifacts import Artifact, Source
from ...data_contracts.config.experiment import DataConfig, Split
from ...data_contracts.config.sources import NameSource
from ...data_contracts.config.train import TrainRequest
from ...data_contracts.errors import RehearError
from ...data_contracts.turns_table import read_turn_count
from ...tasks.execution.ray_cluster import map_parallel
from ...tasks.steps.augmentation import fit_error_model, simulate_asr
from ...tasks.steps.crawl import DEFAULT_SOURCES, DictionaryVersions, find_first_version
from ...tasks.steps.data import check_splits, filter_asr_dialogues, ingest_corpus, merge_dialogues, select_split
from ...tasks.steps.inputs import collect_names, fetch_file, fetch_names
from ...tasks.steps.speech import synthesize_and_transcribe
from ..crawl import crawl
from ..demo_corpus import DEMO_DIALOGUES_PATH
from .step_runner import StepRunner

logger = logging.getLogger(__name__)

MIN_ERROR_MODEL_PAIRS = 100
"""With fewer observed pairs, the error model is that of Whisper tiny on the demo corpus."""

_SPEECH_SHARD_COUNT = 4
_SPEECH_FRACTIONS = {"train": 0.6, "dev": 0.2, "test": 0.2}


class NameArtifacts(NamedTuple):
    for_augmentation: Artifact
    for_repair: Artifact
    lists: list[tuple[NameSource, Source]]


def load_splits(config: DataConfig, fetch: Callable[[str], Source], runner: StepRunner) -> dict[str, Artifact]:
    """Return the turns of the train, dev and test splits."""
    turns = {}
    for split in get_args(Split):
        corpus = runner.run(ingest_corpus, split, [fetch(path) for path in getattr(config, split)])
        dialogue_count = config.dialogues.get(split, "all")
        turns[split] = runner.run(select_split, split, corpus, split, config.recogniser, dialogue_count)
    runner.run(check_splits, "", turns)
    return turns


def resolve_name_sources(sources: Mapping[str, NameSource], data_directory: Path) -> dict[str, NameSource]:
    """Return `sources`, or the default crawl if none of their files exists. The crawl runs if it has no version."""
    if not sources or any((data_directory / (source.path or "")).exists() for source in sources.values()):
        return dict(sources)
    versions = DictionaryVersions(DEFAULT_SOURCES)
    if not versions.current_path.exists():
        logger.info("No name list is in %s, so the default sources are crawled.", data_directory)
        try:
            crawl()
        except RehearError as error:
            if not versions.read_names(versions.current_path):
                versions.current_path.unlink(missing_ok=True)
                raise RehearError(f"no name list is in {data_directory}, and the crawl found none: {error}") from error
            logger.warning("%s", error)
    return {"crawl": NameSource(type="dictionary", path=str(versions.current_path))}


def fetch_name_lists(
    sources: Mapping[str, NameSource], data_directory: Path, *, pinned: bool = False
) -> list[tuple[NameSource, Source]]:
    """Fetch each source. `pinned` selects a crawled dictionary's first version, so that a crawl retrains nothing."""
    name_lists = []
    for source in sources.values():
        if pinned and source.type == "dictionary":
            source = source.model_copy(update={"path": str(find_first_version(data_directory / (source.path or "")))})
        name_lists.append((source, fetch_names(source, data_directory)))
    return name_lists


def load_names(sources: Mapping[str, NameSource], data_directory: Path, runner: StepRunner) -> NameArtifacts:
    current_lists = fetch_name_lists(sources, data_directory)
    is_crawled = any(source.type == "dictionary" for source in sources.values())
    pinned_lists = fetch_name_lists(sources, data_directory, pinned=True) if is_crawled else current_lists
    for_augmentation = runner.run(collect_names, "augmentation", pinned_lists)
    return NameArtifacts(for_augmentation, runner.run(collect_names, "repair", current_lists), current_lists)


def add_missing_hypotheses(
    turns: dict[str, Artifact], request: TrainRequest, runner: StepRunner
) -> tuple[dict[str, Artifact], list[str]]:
    """Return the splits with hypotheses in every held-out dialogue, and the report's notes on their origin."""
    asr_turns, notes = {split: runner.run(filter_asr_dialogues, split, turns[split]) for split in ("dev", "test")}, []
    if request.speak:
        notes.append("The hypotheses are transcriptions of speech that Piper synthesized. Real speech differs.")
        for split, fraction in _SPEECH_FRACTIONS.items():
            if read_turn_count(turns[split].path):
                shards = _synthesize_shards(split, turns[split], max(1, int(fraction * request.speak)), runner)
                parts = [turns[split], *shards] if split == "train" else shards
                asr_turns[split] = runner.run(merge_dialogues, split, parts)
    for split in ("dev", "test"):
        if read_turn_count(turns[split].path) and not read_turn_count(asr_turns[split].path):
            error_model = fit_or_default_error_model(turns["train"], 0, runner)
            asr_turns[split] = runner.run(simulate_asr, split, [turns[split]], error_model, "all", request.seed)
            notes.append(
                f"The {split} dialogues have no hypotheses, so theirs are simulated. Real ones will give other scores."
            )
    return turns | asr_turns, notes


def fit_or_default_error_model(train: Artifact, pair_count: int, runner: StepRunner) -> Artifact:
    if pair_count >= MIN_ERROR_MODEL_PAIRS:
        return runner.run(fit_error_model, "", train)
    demo_turns = runner.run(ingest_corpus, "demo", [fetch_file(str(DEMO_DIALOGUES_PATH), Path())])
    return runner.run(fit_error_model, "demo", demo_turns, ["whisper"])


def _synthesize_shards(split: str, turns: Artifact, max_turn_count: int, runner: StepRunner) -> list[Artifact]:
    return map_parallel(
        lambda i: runner.run(synthesize_and_transcribe, f"{split} {i}", turns, max_turn_count, i, _SPEECH_SHARD_COUNT),
        range(_SPEECH_SHARD_COUNT),
    )
