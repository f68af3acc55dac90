"""Implements the multi-task loss, equations 2 and 3 of Qian et al. A corrector or tracker uses only the first term."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn.utils.rnn import pad_sequence

from ..modeling.batching import TokenSequence
from ..modeling.language_model import LanguageModel, TokenPosition
from ..modeling.sampled_softmax import SampledVocabulary
from ..modeling.tokenization import Tokens


@dataclass(frozen=True)
class TrainingExample:
    prompt: Tokens
    target: Tokens
    """The reference output, such as a transcript. Its last token is a delimiter or EOS."""
    act_tokens: Tokens = ()
    """The linearized dialogue acts, which follow `target`."""
    negatives: tuple[Tokens, ...] = ()
    """Negative candidates, which the classifier should rank below `target`."""

    def to_sequences(self) -> list[TokenSequence]:
        output = self.target + self.act_tokens
        # The last token is only a label. It is also an input if the classifier scores the hidden state after it.
        inputs = output if self.negatives and not self.act_tokens else output[:-1]
        return [TokenSequence(self.prompt, continuation) for continuation in (inputs, *self.negatives)]


@dataclass(frozen=True)
class MultitaskLoss:
    target_weight: float = 1.0
    acts_weight: float = 1.0
    ranking_weight: float = 1.0
    delimiter_ids: frozenset[int] = frozenset()
    """The tokens that terminate a target."""
    frequent_tokens: Tokens = ()
    """If set, the training softmax covers these tokens, equally many random tokens, and the batch's tokens."""

    def compute_loss(
        self, model: LanguageModel, examples: Sequence[TrainingExample], scheduled_sampling_probability: float = 0.0
    ) -> torch.Tensor:
        """Return the loss summed over `examples`.

        With `scheduled_sampling_probability`, an example's acts are conditioned on the predicted target instead of
        the reference.
        """
        sampled_prefixes = self._sample_prefixes(model, examples, scheduled_sampling_probability)
        sequences: list[TokenSequence] = []
        terms: list[tuple[TokenPosition, int, float]] = []
        candidate_groups: list[list[TokenPosition]] = []
        for index, example in enumerate(examples):
            target_index = acts_index = len(sequences)
            sequences += example.to_sequences()
            if example.negatives:
                candidates = enumerate((example.target, *example.negatives), target_index)
                candidate_groups.append([TokenPosition(i, len(candidate)) for i, candidate in candidates])
            prefix = sampled_prefixes.get(index, example.target)
            if prefix != example.target:
                sequences[target_index] = TokenSequence(example.prompt, example.target)
                acts_index = len(sequences)
                sequences.append(TokenSequence(example.prompt, prefix + example.act_tokens[:-1]))
            terms += _build_loss_terms(target_index, 0, example.target, weight=self.target_weight)
            terms += _build_loss_terms(acts_index, len(prefix), example.act_tokens, weight=self.acts_weight)

        prediction_positions = [position for position, _, _ in terms]
        classifier_positions = [position for group in candidate_groups for position in group]
        output = model(sequences, prediction_positions, classifier_positions, self.sample_vocabulary(model, examples))
        weights = torch.tensor([weight for _, _, weight in terms], device=model.device)
        loss: torch.Tensor = -(weights * output.gather_log_probs([token for _, token, _ in terms])).sum()
        if candidate_groups:
            scores = output.classifier_scores.split([len(group) for group in candidate_groups])
            padded_scores = pad_sequence(list(scores), batch_first=True, padding_value=-torch.inf)
            loss = loss - self.ranking_weight * padded_scores.log_softmax(1)[:, 0].sum()
        return loss

    def sample_vocabulary(self, model: LanguageModel, examples: Sequence[TrainingExample]) -> SampledVocabulary | None:
        if not self.frequent_tokens or not model.training:
            return None
        batch_ids = [token % model.vocabulary_size for e in examples for token in e.prompt + e.target + e.act_tokens]
        return SampledVocabulary.from_random_sample(
            [*self.frequent_tokens, *batch_ids], len(self.frequent_tokens), model.vocabulary_size, device=model.device
        )

    @torch.no_grad()
    def _sample_prefixes(
        self, model: LanguageModel, examples: Sequence[TrainingExample], probability: float
    ) -> dict[int, Tokens]:
        """Run the first pass of two-pass scheduled sampling: take the argmax token after each reference prefix."""
        random_values = torch.rand(len(examples)).tolist() if probability else [1.0] * len(examples)
        selected = {
            i: e
            for i, e in enumerate(examples)
            if random_values[i] < probability and e.act_tokens and len(e.target) > 1
        }
        if not selected:
            return {}
        sequences = [TokenSequence(example.prompt, example.target[:-2]) for example in selected.values()]
        lengths = [len(sequence.continuation) + 1 for sequence in sequences]
        output = model(sequences, [TokenPosition(i, k) for i, length in enumerate(lengths) for k in range(length)])
        predictions = output.log_probs.argmax(-1)[output.row_indices].split(lengths)
        prefixes = {}
        for (index, example), prediction in zip(selected.items(), predictions, strict=True):
            tokens = prediction.tolist()
            end = next((position for position, token in enumerate(tokens) if token in self.delimiter_ids), len(tokens))
            prefixes[index] = (*tokens[:end], example.target[-1])
        return prefixes


def _build_loss_terms(index: int, start: int, tokens: Tokens, weight: float) -> list[tuple[TokenPosition, int, float]]:
    return [(TokenPosition(index, k), token, weight) for k, token in enumerate(tokens, start)] if weight else []
