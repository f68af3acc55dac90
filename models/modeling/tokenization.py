"""Converts between text and tokens losslessly, for any tokenizer. It does not import torch."""

import json
from dataclasses import asdict, dataclass
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from tokenizers import Tokenizer

from ...data_contracts.errors import check_format_version

Tokens = tuple[int, ...]

FORMAT_VERSION = 1
_SPEC_FILE = "rehear.json"

# Maps each delimiter token to the word whose embedding initializes it.
SPECIAL_TOKENS = {"<|system|>": "System", "<|user|>": "User", "<|transcript|>": ":", "<|acts|>": "?", "<|end|>": "."}


class TokenType(IntEnum):
    """A token's type is encoded as `id + type × vocabulary size`, so every sequence is a flat tuple of integers.

    Output tokens have no type embedding, so any engine can feed them back to the model unchanged.
    """

    OUTPUT = 0
    SYSTEM = 1
    USER = 2


@dataclass(frozen=True)
class TokenizerSpec:
    """Holds the model properties that tokenization depends on. The field names are the keys of `rehear.json`."""

    vocabulary: int
    """The vocabulary size."""
    positions: int
    """The maximum sequence length."""
    opening: Tokens
    """The BOS tokens that the base model expects at the start of every sequence."""
    end: int
    """The ID of `<|end|>`, or of the base model's EOS token if the model has no delimiter tokens."""


class LosslessTokenizer:
    """Percent-encodes `%` and any character that the wrapped tokenizer cannot represent (T5 has no `<` or `ł`).

    Only whitespace is not preserved: each run of it becomes one space.
    """

    def __init__(self, tokenizer: Tokenizer, spec: TokenizerSpec) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # Input text that spells a special token must not be encoded as that token.
        tokenizer.encode_special_tokens = True
        self._tokenizer = tokenizer
        added_tokens = tokenizer.get_added_tokens_decoder().items()
        self.special_token_ids = {token.content: int(id) for id, token in added_tokens if token.special}
        self._special_ids = set(self.special_token_ids.values())
        self.spec, self.end_id = spec, spec.end
        delimiter_ids = [self.special_token_ids.get(token, spec.end) for token in SPECIAL_TOKENS]
        self.system_id, self.user_id, self.transcript_id, self.acts_id, _ = delimiter_ids
        self.delimiter_ids = frozenset(delimiter_ids)
        self._encode_cached = lru_cache(maxsize=1 << 16)(self._encode_text)
        self._escape_cached = lru_cache(maxsize=None)(self._escape_lossy_character)

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        fields = json.loads((model_directory / _SPEC_FILE).read_text())
        check_format_version(model_directory, fields["format_version"], FORMAT_VERSION)
        spec = TokenizerSpec(fields["vocabulary"], fields["positions"], tuple(fields["opening"]), end=fields["end"])
        return cls(Tokenizer.from_file(str(model_directory / "tokenizer.json")), spec)

    def save(self, model_directory: Path) -> None:
        self._tokenizer.save(str(model_directory / "tokenizer.json"))
        (model_directory / _SPEC_FILE).write_text(json.dumps({"format_version": FORMAT_VERSION, **asdict(self.spec)}))

    def encode(self, text: str) -> Tokens:
        return self._encode_cached(text)

    def decode(self, tokens: Tokens) -> str:
        return " ".join(unquote(self._detokenize_ids(tokens)).split())

    def add_special_tokens(self, tokens: Tokens) -> Tokens:
        """Wrap `tokens` in BOS and EOS, which gives a complete prompt for a model without delimiter tokens."""
        return (*self.spec.opening, *tokens, self.end_id)

    @property
    def has_delimiter_tokens(self) -> bool:
        return len(self.delimiter_ids) > 1

    def add_type_offset(self, tokens: Tokens, token_type: TokenType) -> Tokens:
        offset = token_type * self.spec.vocabulary
        return tuple(token + offset for token in tokens)

    def _encode_text(self, text: str) -> Tokens:
        words = text.split()
        tokens = self._tokenize_text(" ".join("".join(map(self._escape_cached, word)) for word in words))
        if self._special_ids.isdisjoint(tokens) and self.decode(tokens) == " ".join(words):
            return tokens
        # The round trip can also fail on a character sequence: a special token's text, or a decoder clean-up pattern.
        return self._tokenize_text(" ".join("".join(map(self._escape_non_alphanumeric, word)) for word in words))

    def _tokenize_text(self, text: str) -> Tokens:
        # Byte-level tokenizers mark the start of a word with a leading space.
        return tuple(self._tokenizer.encode(" " + text, add_special_tokens=False).ids) if text else ()

    def _detokenize_ids(self, tokens: Tokens) -> str:
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=True))

    def _escape_lossy_character(self, character: str) -> str:
        is_lossless = character != "%" and self._detokenize_ids(self._tokenize_text(character)).strip() == character
        return character if is_lossless else _percent_encode(character)

    def _escape_non_alphanumeric(self, char: str) -> str:
        return self._escape_cached(char) if char.isascii() and char.isalnum() else _percent_encode(char)


def _percent_encode(character: str) -> str:
    return "".join(f"%{byte:02x}" for byte in character.encode())
