"""Builds and parses the sequences of Figure 1 in Qian et al.

    ... <|user|> ... <|system|> ... <|user|> hypothesis <|transcript|> transcript <|acts|> acts <|end|>

A correction-only model emits <|end|> after the transcript. An acts-only model omits the <|transcript|> segment.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from ...data_contracts.config.training import MultitaskConfig
from ...data_contracts.dialogues import Dialogue, get_context_window
from ..modeling.act_serialization import delinearize_acts, linearize_acts
from ..modeling.tokenization import LosslessTokenizer, Tokens, TokenType

CONFIG_FILE = "multitask.json"
# Extra output tokens for the dialogue acts and for words that the recogniser deleted.
_OUTPUT_MARGIN_TOKENS = 48


def get_dialogue_history(dialogue: Dialogue, turn_index: int) -> list[str]:
    """Return the history available at inference: system utterances through `turn_index`, and earlier 1-best texts."""
    *previous_turns, current_turn = get_context_window(dialogue.turns, turn_index)
    return [*(text for turn in previous_turns for text in (turn.system, turn.one_best)), current_turn.system]


@dataclass(frozen=True)
class MultitaskPrompts:
    tokenizer: LosslessTokenizer
    config: MultitaskConfig

    @classmethod
    def load(cls, directory: Path) -> Self:
        tokenizer = LosslessTokenizer.load(directory)
        return cls(tokenizer, MultitaskConfig(**json.loads((directory / CONFIG_FILE).read_text())))

    def save(self, directory: Path) -> None:
        (directory / CONFIG_FILE).write_text(json.dumps(asdict(self.config)))

    @property
    def has_transcript(self) -> bool:
        return bool(self.config.transcript_weight or self.config.ranking_weight)

    @property
    def max_output_tokens(self) -> int:
        """The output's token budget. The prompt may use the remaining positions."""
        return min(self.tokenizer.spec.positions // 2, 256)

    def compute_max_new_tokens(self, text: str) -> int:
        """Return the output length for `text` above which generation counts as degenerate repetition."""
        return min(2 * len(self.tokenizer.encode(text)) + _OUTPUT_MARGIN_TOKENS, self.max_output_tokens)

    def build_prompt(self, history: Sequence[str], text: str) -> Tokens:
        """Encode `history` and `text`. Truncation removes the oldest utterances first, then the end of `text`."""
        tokenizer, spec = self.tokenizer, self.tokenizer.spec
        max_tokens = spec.positions - self.max_output_tokens - len(spec.opening) - 1
        tokens = () if self.config.reads == "history" else self._encode_utterance(text, TokenType.USER)[:max_tokens]
        history_length = len(history) if self.config.history == "all" else self.config.history
        for distance, utterance in enumerate(history[: -history_length - 1 : -1]):
            utterance_tokens = self._encode_utterance(utterance, TokenType.USER if distance % 2 else TokenType.SYSTEM)
            if len(utterance_tokens) + len(tokens) > max_tokens:
                break
            tokens = utterance_tokens + tokens
        return (*spec.opening, *tokens, tokenizer.transcript_id if self.has_transcript else tokenizer.acts_id)

    def is_within_budget(self, text: str) -> bool:
        """Return whether a transcript as long as `text` fits in `max_output_tokens`."""
        return len(self.tokenizer.encode(text)) < self.max_output_tokens

    def encode_transcript(self, text: str) -> Tokens:
        delimiter_id = self.tokenizer.acts_id if self.config.acts_weight else self.tokenizer.end_id
        return (*self.tokenizer.encode(text), delimiter_id)[: self.max_output_tokens]

    def encode_acts(self, acts: str) -> Tokens:
        return (*self.tokenizer.encode(linearize_acts(acts)), self.tokenizer.end_id)

    def parse_output(self, output: Tokens) -> tuple[str, str]:
        """Split `output`, which excludes the EOS token, into the transcript and the dialogue acts."""
        index = output.index(self.tokenizer.acts_id) if self.tokenizer.acts_id in output else len(output)
        transcript_tokens, act_tokens = (output[:index], output[index + 1 :]) if self.has_transcript else ((), output)
        return self.tokenizer.decode(transcript_tokens), delinearize_acts(self.tokenizer.decode(act_tokens))

    def _encode_utterance(self, text: str, token_type: TokenType) -> Tokens:
        speaker_id = self.tokenizer.user_id if token_type == TokenType.USER else self.tokenizer.system_id
        return self.tokenizer.add_type_offset((speaker_id, *self.tokenizer.encode(text)), token_type)
