"""Defines steps that fit the lexicon and the name scorer."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from ...data_contracts.artifacts import Artifact, Source, Workspace
from ...data_contracts.output_paths import prepare_output_path
from ..execution.step import HeavyStep
from ..store.artifact_files import NAMES_FILE, read_json

_TRAINING_DATA_FILE = "training_data.npz"


@HeavyStep
def compress_lexicon(workspace: Workspace, dictionary: Source, language_model: Source, seed: int) -> None:
    """Write the lexicon, from CMU Sphinx's pronouncing dictionary and language model."""
    from ...models.evaluation.name_scorer.lexicon_fitting import fit_lexicon
    from ...models.evaluation.name_scorer.sphinx_files import read_bigrams, read_pronunciations
    from ...models.text.lexicon import LEXICON_PATH
    from ...models.text.weight_files import save_arrays

    pronunciations = read_pronunciations(Path(dictionary.location))
    arrays = fit_lexicon(pronunciations, read_bigrams(Path(language_model.location)), seed=seed)
    save_arrays(workspace.out / LEXICON_PATH.name, arrays)


@HeavyStep
def extract_name_examples(
    workspace: Workspace,
    files: Mapping[str, Sequence[Source]],
    name_slots: Sequence[str],
    distractors: Artifact,
    seed: int,
) -> None:
    """Simulate name lists for the corpora in `files`, which has the keys of `NameScorerConfig`, and write features."""
    from ...data_contracts.readers.corpus import read_corpus
    from ...data_contracts.readers.name_benchmarks import read_benchmark_names, read_lookup_rows, read_sentence_rows
    from ...models.evaluation.name_scorer.corpora import convert_dialogues, select_fitting_half
    from ...models.evaluation.name_scorer.scorer_fitting import extract_training_data
    from ...models.text.weight_files import save_arrays

    paths = {key: [Path(source.location) for source in sources] for key, sources in files.items()}
    corpora = [
        *map(read_sentence_rows, paths["train"]),
        *(select_fitting_half(read_sentence_rows(path)) for path in paths["dev"]),
        *(convert_dialogues(list(read_corpus([path])), name_slots) for path in paths["dialogues"]),
    ]
    training_data = extract_training_data(
        corpora,
        select_fitting_half(read_lookup_rows(paths["lookup_dev"][0], first_attempts_only=False)),
        [name for _, name in read_json(distractors.path / NAMES_FILE)],
        lookup_names=read_benchmark_names(paths["lookup_names"][0]),
        seed=seed,
    )
    save_arrays(workspace.out / _TRAINING_DATA_FILE, training_data)


@HeavyStep
def fit_name_classifiers(
    workspace: Workspace,
    examples: Artifact,
    detector_weights: Mapping[str, float],
    matcher_weights: Mapping[str, float],
    seed: int,
) -> None:
    """Write the name scorer."""
    from ...models.evaluation.name_scorer.scorer_fitting import fit_name_scorer
    from ...models.repair.name_scorer import SCORER_PATH
    from ...models.text.weight_files import load_arrays, save_arrays

    scorer = fit_name_scorer(
        load_arrays(examples.path / _TRAINING_DATA_FILE), detector_weights, matcher_weights, seed=seed
    )
    save_arrays(workspace.out / SCORER_PATH.name, scorer.to_arrays())


@task(task_run_name="save the weights", cache_policy=NO_CACHE, persist_result=False)
def save_weights(weights: Artifact, output_directory: Path | None) -> Path:
    """Return the path of the weights file, after copying it to `output_directory` if that is set."""
    [path] = weights.path.glob("*.npz")
    if output_directory is None:
        return path
    prepare_output_path(output_path := output_directory.absolute() / path.name)
    return Path(shutil.copyfile(path, output_path))
