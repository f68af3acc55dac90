"""Loads pretrained and saved models, and saves them in a format that unmodified transformers can also load."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_model, save_model
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig
from transformers.utils import logging

from ...data_contracts.config.training import Precision
from ...data_contracts.errors import RehearError
from .. import hardware
from .language_model import LanguageModel, is_packable
from .tokenization import SPECIAL_TOKENS, LosslessTokenizer, TokenizerSpec

_HEADS_FILE = "heads.safetensors"
# Relative position encodings do not limit the sequence length, but the memory use of attention does.
_DEFAULT_MAX_POSITIONS = 1024


@dataclass(frozen=True)
class LoadedModel:
    language_model: LanguageModel
    tokenizer: LosslessTokenizer
    hf_tokenizer: Any
    """The transformers tokenizer, retained so that `save` writes its config."""

    def save(self, model_directory: Path) -> None:
        self.language_model.model.save_pretrained(model_directory)
        self.hf_tokenizer.save_pretrained(model_directory)
        self.tokenizer.save(model_directory)
        save_model(self.language_model.heads, str(model_directory / _HEADS_FILE))


def load_pretrained(
    name: str,
    revision: str | None = None,
    precision: Precision = "float32",
    pack_tokens: int = 1024,
    dropout: float | None = None,
    *,
    add_delimiters: bool = True,
) -> LoadedModel:
    """Load the base model `name`, which is a Hugging Face Hub ID or a directory.

    With `add_delimiters=False`, no tokens are added, so inputs and outputs are plain text, as in pretraining.
    """
    try:
        config = AutoConfig.from_pretrained(name, revision=revision)
        hf_tokenizer: Any = AutoTokenizer.from_pretrained(name, revision=revision)
        override_dropout(config, dropout)
        if config.model_type == "gpt2" and config.activation_function == "gelu_new":
            config.activation_function = "gelu_pytorch_tanh"  # the same function in one fused kernel
        model = _load_transformers_model(name, revision, config)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise RehearError(f"base_model {name}: not a causal or sequence-to-sequence model: {cause}") from error

    with torch.no_grad():
        if config.model_type == "gpt2":
            _center_logits(model)
        if add_delimiters:
            _add_delimiter_tokens(model, hf_tokenizer)
    end_id = hf_tokenizer.convert_tokens_to_ids("<|end|>") if add_delimiters else hf_tokenizer.eos_token_id
    if end_id is None:
        raise RehearError(f"base_model {name}: the tokenizer has no EOS token (eos_token_id is None)")
    # Discard the base model's generation defaults, such as a forced BOS token.
    start_id = model.generation_config.decoder_start_token_id if config.is_encoder_decoder else None
    model.generation_config = GenerationConfig(
        decoder_start_token_id=start_id, eos_token_id=end_id, pad_token_id=end_id
    )
    language_model = LanguageModel(model, precision, pack_tokens)
    first_id = hf_tokenizer("a").input_ids[0]
    spec = TokenizerSpec(
        vocabulary=language_model.vocabulary_size,
        positions=getattr(config, "max_position_embeddings", None) or _DEFAULT_MAX_POSITIONS,
        opening=(first_id,) if first_id == hf_tokenizer.bos_token_id else (),
        end=end_id,
    )
    tokenizer = LosslessTokenizer(Tokenizer.from_str(hf_tokenizer.backend_tokenizer.to_str()), spec)
    return LoadedModel(language_model, tokenizer, hf_tokenizer)


def load_language_model(directory: Path, precision: Precision = "float32", pack_tokens: int = 256) -> LanguageModel:
    """Load the model saved in `directory` onto the default device, in eval mode."""
    model = _load_transformers_model(str(directory), None, AutoConfig.from_pretrained(directory))
    language_model = LanguageModel(model, precision, pack_tokens)
    load_model(language_model.heads, directory / _HEADS_FILE)
    return language_model.to(hardware.get_device()).eval()


def override_dropout(config: Any, dropout: float | None) -> None:
    """Set every dropout rate in the transformers `config` to `dropout`, unless that is None."""
    for key, value in config.to_dict().items():
        if dropout is not None and isinstance(value, float) and re.search("dropout|pdrop", key):
            setattr(config, key, dropout)


def _load_transformers_model(name: str, revision: str | None, config: Any) -> Any:
    logging.disable_progress_bar()
    model_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    # On a CPU, eager attention (two matrix products) is faster than the fused kernel at the length of a packed row.
    attention = "eager" if hardware.get_device() == "cpu" and is_packable(config) else None
    return model_class.from_pretrained(
        name, revision=revision, config=config, dtype=torch.float32, attn_implementation=attention
    )


def _center_logits(model: Any) -> None:
    """Shift GPT-2's logits from about -100, where the resolution of bfloat16 is 0.5, to about 0.

    Moving the mean word embedding into the position embeddings changes neither the first layer's input nor any
    probability.
    """
    mean_embedding = model.transformer.wte.weight.mean(0)
    model.transformer.wte.weight -= mean_embedding
    model.transformer.wpe.weight += mean_embedding


def _add_delimiter_tokens(model: Any, tokenizer: Any) -> None:
    new_tokens = [token for token in SPECIAL_TOKENS if token not in tokenizer.get_vocab()]
    tokenizer.add_tokens(new_tokens, special_tokens=True)
    if len(tokenizer) > len(model.get_input_embeddings().weight):
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for token in new_tokens:
        source_id = tokenizer(SPECIAL_TOKENS[token], add_special_tokens=False).input_ids[-1]
        for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
            layer.weight[tokenizer.convert_tokens_to_ids(token)] = layer.weight[source_id]
