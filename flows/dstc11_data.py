"""Loads the inputs of a DSTC11 experiment: the available test conditions, the text corpus and the names."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, get_args

from ..data_contracts.artifacts import Artifact
from ..data_contracts.config.dstc11 import ConditionConfig, CountOrAll, Dstc11DataConfig, Dstc11Experiment
from ..data_contracts.config.experiment import DownloadConfig, Split
from ..data_contracts.errors import RehearError
from ..data_contracts.paths import get_data_directory
from ..data_contracts.readers.format_detection import has_audio
from ..models import speech
from ..tasks.downloads.corpora import ArchiveSampleConfig
from ..tasks.steps.augmentation import fit_error_model
from ..tasks.steps.data import check_splits, ingest_corpus, select_condition_split
from ..tasks.steps.inputs import download_files, fetch_file
from ..tasks.steps.scoring import rank_recognisers
from ..tasks.steps.speech import transcribe_audio
from ..tasks.store.artifact_files import SCORES_FILE, read_json
from .components.data import NameArtifacts, load_names, resolve_name_sources
from .components.experiment import ExperimentContext

logger = logging.getLogger(__name__)

# The challenge's archives hold each turn's audio and 512 features per frame.
_MAX_AUDIO_GIGABYTES = 1000


class ConditionSplit(NamedTuple):
    condition: str
    split: str

    @property
    def label(self) -> str:
        return " ".join(self)


@dataclass(frozen=True)
class Dstc11Inputs:
    turns: Mapping[ConditionSplit, Artifact]
    recognisers: Mapping[ConditionSplit, list[str]]
    """Sorted by dev WER."""
    train_condition: str
    """The condition that models are trained and tuned on."""
    text_corpus: Artifact
    text_test: Artifact
    """The recipe's text-input test set: `best.written`, or else the references of the spoken test split."""
    text_test_paths: Sequence[str]
    """The files of `text_test`. It is empty if that is the spoken test split."""
    dev_labels: list[Artifact]
    names: NameArtifacts
    error_model: Artifact

    @property
    def train_recognisers(self) -> list[str]:
        return self.recognisers[ConditionSplit(self.train_condition, "train")]

    def get_split(self, split: str) -> Artifact:
        return self.turns[ConditionSplit(self.train_condition, split)]

    def list_labelled_turns(self, *, include_dev: bool) -> list[Artifact]:
        dev = [self.get_split("dev"), *self.dev_labels] if include_dev else []
        return [self.text_corpus, self.get_split("train"), *dev]


def load_inputs(experiment: Dstc11Experiment, context: ExperimentContext) -> Dstc11Inputs:
    """Ingest the dialogues and the names, rank the recognisers on dev, and fit their error models."""
    config, root, run = experiment.data, get_data_directory(context.data_directory), context.runner.run

    def load_text_split(label: str, paths: Sequence[str], split: Split, count: CountOrAll) -> Artifact:
        corpus = run(ingest_corpus, label, list(map(context.fetch_file, paths)))
        return run(select_condition_split, label, corpus, split, [], count)

    turns = _load_conditions(config, context)
    condition = next(iter(turns)).condition
    train, dev, test = (ConditionSplit(condition, split) for split in get_args(Split))
    error_rates = {key: read_json(run(rank_recognisers, key.label, turns[key]).path / SCORES_FILE) for key in turns}
    if empty_key := next((key for key in turns if not error_rates[key]), None):
        raise RehearError(f"data.conditions.{'.'.join(empty_key)}: its files have none of its recognisers")
    recognisers = {key: sorted(error_rates[key], key=lambda name: error_rates[dev].get(name, 100)) for key in turns}
    dev_labels = [run(ingest_corpus, p, [context.fetch_file(p)]) for p in config.dev_labels if (root / p).exists()]

    local_paths = [path for path in config.written if (root / path).exists()]
    download_paths = [download.path for download in config.downloads if download.path in config.written]
    text_paths = (local_paths or download_paths or config.written)[:1]
    text_corpus = load_text_split("written", text_paths, "train", config.dialogues.get("written", "all"))
    text_test, test_paths = turns[test], experiment.best.written if experiment.best else []
    if not context.is_recipe_selected or not all((root / path).exists() for path in test_paths):
        test_paths = []
    if test_paths:
        text_test = load_text_split("written test", test_paths, "test", config.dialogues.get("test", "all"))
    names = load_names(resolve_name_sources(experiment.names, root), root, context.runner)
    error_model = run(fit_error_model, "", turns[train])
    return Dstc11Inputs(
        turns, recognisers, condition, text_corpus, text_test, test_paths, dev_labels, names, error_model
    )


def _load_conditions(config: Dstc11DataConfig, context: ExperimentContext) -> dict[ConditionSplit, Artifact]:
    """Load each available condition. The training condition is first, and is the only one with a training split."""
    available = _find_available_conditions(config, context.data_directory)
    train_condition = next((name for name, splits in available.items() if {"train", "dev"} <= set(splits)), None)
    if not train_condition:
        name, condition = next(iter(config.conditions.items()))
        raise RehearError(
            f"{get_data_directory(context.data_directory)}: no condition has its training, dev and test files here. "
            f"{name} needs {', '.join(condition.train + condition.dev + condition.test)}; see docs/dstc11.md"
        )
    splits_by_condition = {
        name: [split for split in available[name] if split != "train" or name == train_condition]
        for name in dict.fromkeys([train_condition, *available])
    }
    if context.data_directory is None:  # one call, so that the total size is logged before any transfer
        download_files(
            [
                download
                for name, splits in splits_by_condition.items()
                for split in splits
                for download in _resolve_split_files(name, split, config, get_data_directory(None))
                if config.conditions[name].url
            ]
        )
    turns: dict[ConditionSplit, Artifact] = {}
    for name, splits in splits_by_condition.items():
        condition_turns: dict[str, Artifact] = {
            split: _load_condition_split(name, split, config, context) for split in splits
        }
        context.runner.run(check_splits, name, condition_turns)
        turns |= {ConditionSplit(name, split): artifact for split, artifact in condition_turns.items()}
    return turns


def _find_available_conditions(config: Dstc11DataConfig, data_directory: Path | None) -> dict[str, list[Split]]:
    """Return the local conditions; without `data_directory` and local training data, the downloadable ones."""
    root = get_data_directory(data_directory)

    def list_local_splits(condition: ConditionConfig) -> list[Split]:
        splits = []
        for split in get_args(Split):
            paths = getattr(condition, split)
            missing = [path for path in paths if not (root / _find_local_copy(root, path)).exists()]
            if paths and not missing:
                splits.append(split)
            elif data_directory and missing and paths[-1] not in missing:
                logger.warning("%s %s is omitted, since %s lacks %s.", condition.label, split, root, missing[0])
        return splits

    conditions = config.conditions
    local = {name: splits for name in conditions if "test" in (splits := list_local_splits(conditions[name]))}
    if data_directory or any({"train", "dev"} <= set(local[name]) for name in local if not conditions[name].url):
        return local
    return {name: [split for split in get_args(Split) if getattr(c, split)] for name, c in conditions.items() if c.url}


def _find_local_copy(root: Path, path: str) -> str:
    """Return the first that exists of `path`, its gzipped form and its unpacked directory; otherwise `path`."""
    stem = path.removesuffix(".zip")
    candidates = path, f"{path}.gz", stem, re.sub(r"\.[\d-]+$", "", stem)
    return next((candidate for candidate in candidates if (root / candidate).exists()), path)


def _resolve_split_files(name: str, split: Split, config: Dstc11DataConfig, root: Path) -> list[DownloadConfig]:
    """Return the URL and local path of each file of a split. A missing archive is replaced by its required sample."""
    condition, dialogue_count = config.conditions[name], config.dialogues.get(split, "all")
    files: list[DownloadConfig] = []
    for path in getattr(condition, split):
        url, local_path = condition.url + Path(path).name, _find_local_copy(root, path)
        if condition.url and dialogue_count != "all" and path.endswith(".zip") and not (root / local_path).exists():
            sample_path = f"{path.removesuffix('.zip')}.sample-{dialogue_count}.zip"
            files.append(ArchiveSampleConfig(url=url, path=sample_path, dialogue_count=dialogue_count))
        else:
            files.append(DownloadConfig(url=url, path=local_path, max_gigabytes=_MAX_AUDIO_GIGABYTES))
    return files


def _load_condition_split(name: str, split: Split, config: Dstc11DataConfig, context: ExperimentContext) -> Artifact:
    condition, label, run = config.conditions[name], f"{name} {split}", context.runner.run
    entries = _resolve_split_files(name, split, config, get_data_directory(context.data_directory))
    files = [fetch_file(entry.path, context.data_directory) for entry in entries]
    corpus = run(ingest_corpus, label, files)
    turns = run(select_condition_split, label, corpus, split, condition.recognisers, config.dialogues.get(split, "all"))
    audio_files = [file for file in files if has_audio(Path(file.location))]
    for index, recogniser in enumerate(condition.recognisers, 1):
        if audio_files and recogniser in speech.DEFAULT_ASR_MODELS and speech.is_extra_installed("asr"):
            turns = run(transcribe_audio, f"{label} {recogniser}", turns, audio_files, recogniser, f"asr{index}")
        elif audio_files and recogniser in speech.DEFAULT_ASR_MODELS:
            logger.warning("%s: without the asr extra, %s is missing.", label, recogniser)
    return turns
