"""Saves the complete training state to one safetensors file, which is replaced atomically."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from ...data_contracts.atomic_files import atomic_write


@dataclass
class TrainerState:
    """Records training progress. Resuming needs only this, the weights and the optimizer state.

    The field names are the keys of `history.json`.
    """

    examples: int = 0
    steps: int = 0
    losses: list[tuple[int, float]] = field(default_factory=list)
    """Pairs of the cumulative example count and the mean training loss since the previous entry."""
    scores: list[tuple[int, float]] = field(default_factory=list)
    """Pairs of the cumulative example count and the dev score."""
    unlogged_loss: float = 0.0

    @property
    def evaluations_since_best(self) -> int:
        scores = [score for _, score in self.scores]
        return len(scores) - 1 - scores.index(min(scores)) if scores else 0

    def append_stage(self, stage: "TrainerState") -> None:
        """Add the history of a later training run of the same model."""
        self.losses += ((self.examples + count, loss) for count, loss in stage.losses)
        self.scores += ((self.examples + count, score) for count, score in stage.scores)
        self.examples, self.steps = self.examples + stage.examples, self.steps + stage.steps


@dataclass
class Checkpoint:
    model: torch.nn.Module
    optimizer: torch.optim.Optimizer
    state: TrainerState = field(default_factory=TrainerState)
    best_weights: dict[str, torch.Tensor] = field(default_factory=dict)
    """The weights with the lowest dev score."""

    def update_best_weights(self) -> None:
        self.best_weights = {name: p.detach().to("cpu", copy=True) for name, p in self.model.named_parameters()}

    def set_weights(self, weights: dict[str, torch.Tensor]) -> None:
        with torch.no_grad():
            for name, parameter in self.model.named_parameters():
                parameter.copy_(weights[name])

    def save(self, path: Path) -> None:
        tensors = {f"weights/{name}": parameter.detach() for name, parameter in self.model.named_parameters()}
        tensors |= {f"best/{name}": tensor for name, tensor in self.best_weights.items()}
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": tensor for name, tensor in moments.items()}
        with atomic_write(path, fsync=True) as temporary_path:
            save_file(tensors, temporary_path, {"history": json.dumps(asdict(self.state))})

    def load(self, path: Path) -> None:
        """Restore the checkpoint at `path`. If it is missing or corrupt, do nothing, so that training restarts."""
        tensor_groups: dict[str, dict[str, torch.Tensor]] = {}
        try:
            with safe_open(path, "pt") as file:
                state_fields = json.loads(file.metadata()["history"])
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, _, name = key.partition("/")
                    tensor_groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except (FileNotFoundError, SafetensorError):
            return
        curves = {name: [tuple(entry) for entry in state_fields[name]] for name in ("losses", "scores")}
        self.state = TrainerState(**state_fields | curves)
        self.set_weights(tensor_groups.pop("weights"))
        self.best_weights = tensor_groups.pop("best", {})
        moments = {int(index): tensors for index, tensors in tensor_groups.items()}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
