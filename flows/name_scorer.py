"""Fits the name scorer, or the lexicon that it reads."""

from pathlib import Path

from prefect import flow

from ..data_contracts.config.name_scorer import NameScorerConfig
from ..data_contracts.paths import get_data_directory
from ..tasks.steps.inputs import collect_names, fetch_file
from ..tasks.steps.name_scorer import compress_lexicon, extract_name_examples, fit_name_classifiers, save_weights
from ..tasks.store.artifact_store import Store
from .components.data import fetch_name_lists

_SPHINX_FILES = ("cmudict-en-us.dict", "en-us.lm.bin")


@flow(name="name-scorer", persist_result=False)
def name_scorer(config: NameScorerConfig, data: Path | None = None, out: Path | None = None) -> Path:
    """Simulate name lists for transcribed speech, fit the scorer on them, and return the path of its file."""
    with Store().acquire_lease():
        if config.sphinx_directory:
            dictionary, language_model = (fetch_file(f"{config.sphinx_directory}/{n}", data) for n in _SPHINX_FILES)
            return save_weights(compress_lexicon(dictionary, language_model, config.seed), out)
        file_names = {
            "train": config.train,
            "dev": config.dev,
            "dialogues": config.dialogues,
            "lookup_dev": [config.lookup_dev],
            "lookup_names": [config.lookup_names],
        }
        files = {key: [fetch_file(name, data) for name in names] for key, names in file_names.items()}
        distractors = collect_names(fetch_name_lists(config.distractors, get_data_directory(data)))
        examples = extract_name_examples(files, config.name_slots, distractors, config.seed)
        scorer = fit_name_classifiers(examples, config.detector_weights, config.matcher_weights, config.seed)
        return save_weights(scorer, out)
