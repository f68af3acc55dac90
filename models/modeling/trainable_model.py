"""The base class of the models that the trainer accepts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import nn

from ...data_contracts.config.training import Precision
from .batching import TokenCounter, TokenSequence


class TrainableModel(nn.Module, ABC):
    """Wraps the transformers model `model`, and batches its inputs by a token budget."""

    def __init__(self, model: Any, precision: Precision) -> None:
        super().__init__()
        self.model: Any = model
        self.dtype: torch.dtype = getattr(torch, precision)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def enable_autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    @abstractmethod
    def create_token_counter(self) -> TokenCounter: ...

    def iterate_batches[T](
        self, items: Iterable[T], get_sequences: Callable[[T], Sequence[TokenSequence]], max_tokens: int
    ) -> Iterator[list[T]]:
        """Group consecutive `items` into batches of at most `max_tokens` tokens. A larger item forms its own batch."""
        batch: list[T] = []
        count_tokens = self.create_token_counter()
        for item in items:
            if count_tokens(get_sequences(item)) > max_tokens and batch:
                yield batch
                batch, count_tokens = [], self.create_token_counter()
                count_tokens(get_sequences(item))
            batch.append(item)
        if batch:
            yield batch
