"""Fine-tunes an encoder as a TripPy tracker with the shared trainer."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from math import ceil
from random import Random

import torch

from ....data_contracts.artifacts import Workspace
from ....data_contracts.config.experiment import FinetuneConfig
from ....data_contracts.config.tracker import TrackerConfig
from ....data_contracts.config.training import Precision
from ....data_contracts.dialogues import Dialogue
from ....data_contracts.errors import RehearError
from ...training.trainer import compute_mean_loss, train_model
from .features import TrippyExample, TrippyFeaturizer
from .model import TrippyLoss, TrippyModel, load_encoder
from .values import fit_value_lexicon


def finetune_trippy(
    base_model: str,
    revision: str | None,
    workspace: Workspace,
    *,
    read_train: Callable[[], Iterable[Dialogue]],
    dev: Iterable[Dialogue],
    config: TrackerConfig,
    finetune: FinetuneConfig,
    precision: Precision,
    seed: int,
) -> None:
    """Train on the dialogues' `user` text, and write the tracker and its `history.json` to `workspace.out`."""
    torch.manual_seed(seed)  # for the heads, which must be equal in every process
    training = finetune.training
    encoder, tokenizer = load_encoder(base_model, revision, training.dropout)
    slots = sorted({*config.slots, *(slot for d in read_train() for turn in d.turns for slot in turn.state or ())})
    input_tokens = min(config.input_tokens, tokenizer.model_max_length, encoder.config.max_position_embeddings)
    featurizer = TrippyFeaturizer(
        tokenizer, slots, fit_value_lexicon(read_train()), history=config.history, input_tokens=input_tokens
    )
    epoch, dev_examples = _label_split(featurizer, read_train(), "training"), _label_split(featurizer, dev, "dev")
    rng = Random(seed)
    examples = [example for _ in range(ceil(finetune.epochs)) for example in rng.sample(epoch, len(epoch))]
    model, criterion = TrippyModel(encoder, len(slots), precision), TrippyLoss()
    state = train_model(
        model,
        criterion,
        examples[: ceil(finetune.epochs * len(epoch))],
        lambda trained: compute_mean_loss(trained, criterion, dev_examples, training.batch_tokens),
        config=training,
        seed=seed,
        checkpoint_path=workspace.scratch / "checkpoint.safetensors",
    )
    model.save(workspace.out)
    featurizer.save(workspace.out)
    (workspace.out / "history.json").write_text(json.dumps(asdict(state)))


def _label_split(featurizer: TrippyFeaturizer, dialogues: Iterable[Dialogue], split: str) -> list[TrippyExample]:
    examples = [example for dialogue in dialogues for example, _ in featurizer.label_dialogue(dialogue)]
    if not examples or not featurizer.slots:
        raise RehearError(f"the {split} split has 0 usable examples: TripPy needs turns with 'user' and 'state'")
    return examples
