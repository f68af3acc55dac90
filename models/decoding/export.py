"""Exports a saved model to CTranslate2, and smooths its activations for int8 quantization.

int8 quantization uses one scale per token vector. In GPT-2, a few outlier channels are 100 times larger than the
others, which then round to almost zero and make the output unusable. T5 is less affected, but enough to change
predicted dialogue states. Smoothing scales each layer norm's output per channel and applies the inverse scale to the
following linear layers, which leaves the model's function unchanged (SmoothQuant, Xiao et al. 2023).
"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from ctranslate2.converters import TransformersConverter

from ..modeling.language_model import LanguageModel
from ..modeling.loading import load_language_model
from ..modeling.tokenization import LosslessTokenizer, TokenType

# For each architecture, a test verifies that CTranslate2 and transformers generate the same tokens.
EXPORTABLE_MODEL_TYPES = frozenset({"gpt2", "gpt_neox", "llama", "qwen2", "t5"})
# T5's outlier channels barely depend on the input, so calibration needs no user data.
_CALIBRATION_TEXT = (
    "system: which day would you like to travel? user: i need a table for 4 people at 6:30 pm on monday | "
    "a train from leaf river to naturita, leaving after 9:15 am; thank you, that is all. area: north"
)


def export_to_ctranslate2(model_directory: Path, output_directory: Path, quantization: str = "int8") -> bool:
    """Convert the model and return True. For an unsupported architecture, write nothing and return False."""
    language_model = load_language_model(model_directory).cpu()
    if language_model.model.config.model_type not in EXPORTABLE_MODEL_TYPES:
        return False
    converter = _TokenTypeConverter(model_directory, language_model)
    converter.convert(str(output_directory), quantization=quantization, force=True)
    return True


class _TokenTypeConverter(TransformersConverter):  # type: ignore[misc]
    """Writes one input embedding per (token, type) pair, because CTranslate2 has no token type embeddings."""

    def __init__(self, model_directory: Path, language_model: LanguageModel) -> None:
        super().__init__(str(model_directory))
        self._language_model = language_model
        self._tokenizer = LosslessTokenizer.load(model_directory)

    def load_model(self, *_: Any, **__: Any) -> Any:
        return self._language_model.model

    @torch.no_grad()
    def _load(self) -> Any:
        spec, language_model, tokenizer = super()._load(), self._language_model, self._tokenizer
        token_ids = range((len(TokenType) if tokenizer.has_delimiter_tokens else 1) * language_model.vocabulary_size)
        vocabulary = list(map(str, token_ids))
        embeddings = language_model.embed_tokens(torch.tensor(token_ids))
        # These are required but unused, because the engine passes complete prompts and an explicit `end_token`.
        spec.config.bos_token = spec.config.eos_token = spec.config.unk_token = "0"
        if language_model.model.config.is_encoder_decoder:
            spec.encoder.embeddings[0].weight = embeddings
            spec._vocabularies = {"source": [vocabulary], "target": [vocabulary[: language_model.vocabulary_size]]}
            spec.config.decoder_start_token = str(language_model.model.generation_config.decoder_start_token_id)
        else:
            spec.decoder.embeddings.weight = embeddings
            spec.register_vocabulary(vocabulary)
        if language_model.model.config.model_type == "gpt2":
            smooth_gpt2_activations(spec, language_model)
        elif language_model.model.config.model_type == "t5":
            calibration_tokens = tokenizer.add_special_tokens(tokenizer.encode(_CALIBRATION_TEXT))
            smooth_t5_activations(spec, language_model, calibration_tokens)
        return spec


def smooth_gpt2_activations(spec: Any, language_model: LanguageModel) -> None:
    transformer, decoder = language_model.model.transformer, spec.decoder
    layer_specs = {transformer.ln_f: (decoder.layer_norm, decoder.projection)}
    for block, layer in zip(transformer.h, decoder.layer, strict=True):
        layer_specs[block.ln_1] = (layer.self_attention.layer_norm, layer.self_attention.linear[0])
        layer_specs[block.ln_2] = (layer.ffn.layer_norm, layer.ffn.linear_0)

    def rescale_channels(module: torch.nn.Module, _: Any, output: torch.Tensor) -> None:
        norm, linear = layer_specs[module]
        activations, weight = output.flatten(0, 1), linear.weight  # [tokens, in_features], [out_features, in_features]
        mean = activations.mean(0)
        max_deviation = (activations - mean).abs().amax(0).clamp(min=1e-5)
        scale = (max_deviation / weight.abs().amax(0).clamp(min=1e-5)).sqrt()
        norm.gamma, norm.beta = norm.gamma / scale, (norm.beta - mean) / scale
        linear.bias = weight @ mean + (linear.bias if linear.has_bias() else 0)
        linear.weight = weight * scale

    # The outlier channels do not depend on the input, so calibration uses random tokens instead of user data.
    length = min(32, language_model.model.config.n_positions)
    tokens = torch.randint(language_model.vocabulary_size, (16, length), generator=torch.Generator().manual_seed(0))
    with ExitStack() as hooks:
        for module in layer_specs:
            hooks.enter_context(module.register_forward_hook(rescale_channels))
        transformer(tokens)


def smooth_t5_activations(spec: Any, language_model: LanguageModel, tokens: Sequence[int]) -> None:
    """Rescale channels, calibrated on the `tokens` of any sentence. T5's norms have no bias, so nothing is shifted."""
    encoder, decoder = language_model.model.encoder, language_model.model.decoder
    memory_projections = [layer.attention.linear[1] for layer in spec.decoder.layer]
    layer_specs = {
        encoder.final_layer_norm: (spec.encoder.layer_norm, memory_projections),
        decoder.final_layer_norm: (spec.decoder.layer_norm, [spec.decoder.projection]),
    }
    for stack, stack_spec in ((encoder, spec.encoder), (decoder, spec.decoder)):
        for block, layer in zip(stack.block, stack_spec.layer, strict=True):
            attentions = [layer.self_attention, *([layer.attention] if stack is decoder else [])]
            for sublayer, attention in zip(block.layer, attentions, strict=False):
                layer_specs[sublayer.layer_norm] = (attention.layer_norm, [attention.linear[0]])
            linears = [getattr(layer.ffn, name) for name in ("linear_0", "linear_0_noact") if hasattr(layer.ffn, name)]
            layer_specs[block.layer[-1].layer_norm] = (layer.ffn.layer_norm, linears)

    def rescale_channels(module: torch.nn.Module, _: Any, output: torch.Tensor) -> None:
        norm, linears = layer_specs[module]
        max_activation = output.flatten(0, 1).abs().amax(0).clamp(min=1e-5)
        normalized_weights = torch.cat(
            [linear.weight / linear.weight.abs().amax(1, keepdim=True).clamp(min=1e-5) for linear in linears]
        )
        scale = (max_activation / normalized_weights.square().mean(0).sqrt().clamp(min=1e-5)).sqrt()
        norm.gamma = norm.gamma / scale
        for linear in linears:
            linear.weight = linear.weight * scale

    start_id = language_model.model.generation_config.decoder_start_token_id
    with ExitStack() as hooks:
        for module in layer_specs:
            hooks.enter_context(module.register_forward_hook(rescale_channels))
        language_model.model(input_ids=torch.tensor([tokens]), decoder_input_ids=torch.tensor([[start_id, *tokens]]))
