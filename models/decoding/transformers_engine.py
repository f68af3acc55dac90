"""Generates with transformers, on a GPU or for an architecture that has no CTranslate2 export."""

from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import torch
from transformers import GenerationConfig

from ...data_contracts.config.decoding import SearchConfig
from ...data_contracts.config.training import Precision
from ..modeling.batching import TokenSequence, pad_sequences
from ..modeling.language_model import TokenPosition
from ..modeling.loading import load_language_model
from ..modeling.tokenization import Tokens
from .engine import CPU_BATCH_TOKENS, GenerationOutput

# Enough GPU memory for the cache, the attention and the logits of one token of a base-size model.
_GPU_BYTES_PER_TOKEN = 1 << 20


class TransformersEngine:
    def __init__(self, model_directory: Path, precision: Precision = "float32", threads: int | None = None) -> None:
        if threads:
            torch.set_num_threads(threads)
        self._language_model = load_language_model(model_directory, precision)
        self.batch_tokens = CPU_BATCH_TOKENS
        if (device := self._language_model.device).type == "cuda":
            # A decoding step takes about the same time for any batch that fits, because kernel launches dominate.
            self.batch_tokens = torch.cuda.get_device_properties(device).total_memory // _GPU_BYTES_PER_TOKEN
        self._lock = Lock()  # The model's forward hooks are not thread-safe.

    def set_seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    def generate(
        self, prompts: Sequence[Tokens], search: SearchConfig, max_new_tokens: int, end_id: int
    ) -> list[GenerationOutput]:
        with self._lock, torch.inference_mode():
            return self._generate_batch(prompts, search, max_new_tokens, end_id)

    def score_outputs(self, prompt: Tokens, outputs: Sequence[Tokens]) -> list[float]:
        with self._lock, torch.inference_mode():
            return self._compute_log_probs([(prompt, output) for output in outputs])

    def _generate_batch(
        self, prompts: Sequence[Tokens], search: SearchConfig, max_new_tokens: int, end_id: int
    ) -> list[GenerationOutput]:
        language_model, model = self._language_model, self._language_model.model
        is_seq2seq = model.config.is_encoder_decoder
        # Left-pad for a causal model, which continues from the last column. `generate` derives positions from `mask`.
        tokens, mask = (tensor.to(language_model.device) for tensor in pad_sequences(prompts, pad_left=not is_seq2seq))
        n_best = search.width if search.consensus else 1
        options: dict[str, dict[str, Any]] = {
            "greedy": {},
            "beam": {"num_beams": search.width, "length_penalty": 0.0, "num_return_sequences": n_best},
            "top-k": {"do_sample": True, "top_k": search.width},
        }
        config = GenerationConfig(
            max_new_tokens=max_new_tokens,
            eos_token_id=end_id,
            pad_token_id=end_id,
            decoder_start_token_id=model.generation_config.decoder_start_token_id,
            **options[search.method],
        )
        with language_model.enable_autocast():
            embeddings = language_model.embed_tokens(tokens)
            output_ids = model.generate(inputs_embeds=embeddings, attention_mask=mask, generation_config=config)
        rows = output_ids[:, int(is_seq2seq) :].tolist()
        outputs = [tuple(row[: row.index(end_id) + 1] if end_id in row else row) for row in rows]
        # Scoring in a second forward pass uses less memory than retaining the logits of every decoding step.
        pairs = [(prompts[index // n_best], output) for index, output in enumerate(outputs)]
        batches = language_model.iterate_batches(pairs, _to_scoring_sequences, self.batch_tokens // 3)
        scored = list(zip(outputs, (s for batch in batches for s in self._compute_log_probs(batch)), strict=True))
        return [GenerationOutput(*scored[i], tuple(scored[i + 1 : i + n_best])) for i in range(0, len(scored), n_best)]

    def _compute_log_probs(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[float]:
        positions = [TokenPosition(index, k) for index, (_, output) in enumerate(pairs) for k in range(len(output))]
        model_output = self._language_model([s for pair in pairs for s in _to_scoring_sequences(pair)], positions)
        token_log_probs = model_output.gather_log_probs([token for _, output in pairs for token in output])
        return [log_probs.sum().item() for log_probs in token_log_probs.split([len(output) for _, output in pairs])]


def _to_scoring_sequences(pair: tuple[Tokens, Tokens]) -> list[TokenSequence]:
    return [TokenSequence(pair[0], pair[1][:-1])]
