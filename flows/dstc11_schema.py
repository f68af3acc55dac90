"""Loads the slot descriptions of an experiment's D3ST trackers, and checks their base models."""

from dataclasses import replace
from pathlib import Path

from ..data_contracts.artifacts import Source
from ..data_contracts.config.dstc11 import Dstc11Experiment
from ..data_contracts.config.experiment import DownloadConfig
from ..data_contracts.config.tracker import SlotDescription
from ..data_contracts.errors import RehearError
from ..data_contracts.readers.slot_schema import read_slot_schema
from ..tasks.steps.inputs import download_files, load_base_model_config
from .components.experiment import ExperimentContext


def load_slot_descriptions(experiment: Dstc11Experiment, context: ExperimentContext) -> tuple[SlotDescription, ...]:
    """Read `experiment.slot_schema`, if a selected row needs it.

    A name slot is never categorical, because the test dialogues have names that the schema does not list.
    """
    config = experiment.slot_schema
    if not config.path or not experiment.has_d3st_row(context.row_names):
        return ()
    if config.url and context.data_directory is None:
        download_files([DownloadConfig(url=config.url, path=config.path)])
    slots = read_slot_schema(Path(context.fetch_file(config.path).location))
    renamed = (replace(slot, name=config.rename.get(slot.name, slot.name)) for slot in slots)
    return tuple(replace(slot, values=()) if experiment.slots.get(slot.name) else slot for slot in renamed)


def check_d3st_base_model(base_model: Source) -> None:
    """Reject a model with a maximum sequence length, which the descriptions and the dialogue can exceed."""
    config = load_base_model_config(base_model)
    if not config.get("is_encoder_decoder") or "max_position_embeddings" in config:
        raise RehearError(
            f"base_model {base_model.location}: format='d3st' requires a sequence-to-sequence model with relative "
            f"positions, such as T5; got a {config.get('model_type')} model"
        )
