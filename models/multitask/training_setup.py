"""Builds the loss and the datasets of the multi-task model from N-best pair tables."""

from pathlib import Path

import datasets

from ...data_contracts.config.training import MultitaskConfig, SamplingConfig
from ...data_contracts.errors import RehearError
from ...data_contracts.nbest_tables import NBEST_PAIRS_TABLE
from ..training.finetune import TrainingSetup
from ..training.loss import MultitaskLoss
from .dataset import DialogueRowRanges, PairDataset, group_pair_rows, sample_training_rows, select_dev_rows
from .prompts import MultitaskPrompts


def create_multitask_setup(
    prompts: MultitaskPrompts,
    train_pairs_path: Path,
    dev_pairs_path: Path,
    sampling: SamplingConfig,
    seed: int,
    scratch_directory: Path,
) -> TrainingSetup:
    config = prompts.config
    pairs, dialogues = open_pair_table(train_pairs_path, scratch_directory, "train", config=config)
    row_indices = sample_training_rows(dialogues, sampling, group_by_dialogue=config.history == "all", seed=seed)
    train_examples = PairDataset(pairs, row_indices, prompts, max_negatives=sampling.rivals, seed=seed)
    pairs, dialogues = open_pair_table(dev_pairs_path, scratch_directory, "dev", config=config)
    dev_examples = PairDataset(pairs, select_dev_rows(dialogues, sampling.dev_turns), prompts, sampling.rivals)
    return TrainingSetup(create_multitask_loss(prompts), train_examples, dev_examples)


def create_multitask_loss(prompts: MultitaskPrompts) -> MultitaskLoss:
    config, delimiter_ids = prompts.config, prompts.tokenizer.delimiter_ids
    return MultitaskLoss(config.transcript_weight, config.acts_weight, config.ranking_weight, delimiter_ids)


def open_pair_table(
    path: Path, scratch_directory: Path, split: str, config: MultitaskConfig
) -> tuple[datasets.Dataset, DialogueRowRanges]:
    """Memory-map the table at `path` from a copy in `scratch_directory`, and return it with its row ranges."""
    NBEST_PAIRS_TABLE.validate_file(path)
    datasets.disable_progress_bars()
    pairs = datasets.Dataset.from_parquet(str(path), cache_dir=str(scratch_directory / split), keep_in_memory=False)
    if config.acts_weight and pairs.data["acts"].null_count == len(pairs):
        raise RehearError(f"model.acts_weight is {config.acts_weight}, but no {split} turn has acts")
    if config.ranking_weight and not any(len(chunk.values) for chunk in pairs.data["rivals"].chunks):
        raise RehearError(
            f"model.ranking_weight is {config.ranking_weight}, but no {split} turn has several hypotheses"
        )
    return pairs, group_pair_rows(pairs.data["dialogue_id"].to_pylist(), pairs.data["turn"].to_pylist())
