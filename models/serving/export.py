"""Copies the files of a model directory that inference reads."""

import shutil
from pathlib import Path

from ...data_contracts.errors import RehearError
from ...data_contracts.model_directory import CTRANSLATE2_DIRECTORY, MODEL_CARD_FILE, PipelineConfig
from ...data_contracts.output_paths import MODEL_DIRECTORY, prepare_output_path
from ..pipeline.packaging import replace_model_directory
from ..pipeline.pipeline import Pipeline

# These are top-level files of a corrector or tracker. Its CTranslate2 export has a config.json of its own.
_ignore_transformers_files = shutil.ignore_patterns(
    "*.safetensors", "*.safetensors.index.json", "config.json", "generation_config.json", "tokenizer_config.json"
)


def export_model_directory(model_directory: Path, output_directory: Path) -> None:
    """Write a model directory that gives the same results. A failure leaves `output_directory` unchanged."""
    Pipeline.load(model_directory, threads=1)  # rejects a corrupt model, whose files would get new checksums
    prepare_output_path(output_directory, [model_directory], MODEL_DIRECTORY)
    if (output_directory / MODEL_CARD_FILE).exists():
        raise RehearError(
            f"{output_directory}: the path has a {MODEL_CARD_FILE}, so it is a trained model, not an earlier export; "
            "choose another path"
        )
    with replace_model_directory(output_directory) as staging_directory:
        for path in MODEL_DIRECTORY.list_entries(model_directory):
            if path.is_file() and path.name != MODEL_CARD_FILE:
                path.copy_into(staging_directory)
        for name in PipelineConfig.load(model_directory).networks:
            _copy_network(model_directory / name, staging_directory / name)


def _copy_network(source: Path, target: Path) -> None:
    has_export = (source / CTRANSLATE2_DIRECTORY / "model.bin").exists()

    def list_ignored_files(directory: str, names: list[str]) -> set[str]:
        return _ignore_transformers_files(directory, names) if has_export and Path(directory) == source else set()

    shutil.copytree(source, target, ignore=list_ignored_files, copy_function=shutil.copyfile)
