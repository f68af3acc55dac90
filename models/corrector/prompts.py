"""The corrector's input and target format, in normalized text (lower case, no sentence punctuation):

    [previous 1-best # system utterance #] first | second hypothesis   ->   transcript [| acts]

A hypothesis that equals the first is left empty, so the delimiter alone encodes agreement. Longer N-best lists are
serialized as a confusion network.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random
from typing import Self

from ...data_contracts.config.corrector import CorrectorConfig
from ...data_contracts.dialogues import Dialogue, Hypothesis, Turn
from ..modeling.act_serialization import delinearize_acts, linearize_acts
from ..modeling.tokenization import LosslessTokenizer, Tokens
from ..text.normalization import normalize_text, split_words
from .confusion_network import format_confusion_network

_CONFIG_FILE = "corrector.json"
_MAX_TURN_TOKENS = 128
_PREVIOUS_TURN_TOKENS, _SYSTEM_TOKENS = 12, 24
_RETENTION_PROBABILITY = 0.6
"""The probability that hypothesis dropout retains a hypothesis."""
# Additional output budget for words that the recogniser deleted, and for dialogue acts.
_MARGIN_TOKENS, _ACT_TOKENS = 12, 48

NBestLists = Sequence[Sequence[Hypothesis]]


@dataclass(frozen=True)
class CorrectorPrompts:
    tokenizer: LosslessTokenizer
    config: CorrectorConfig

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        fields = json.loads((model_directory / _CONFIG_FILE).read_text())
        fields["recognisers"] = tuple(fields["recognisers"])
        return cls(LosslessTokenizer.load(model_directory), CorrectorConfig(**fields))

    def save(self, model_directory: Path) -> None:
        (model_directory / _CONFIG_FILE).write_text(json.dumps(asdict(self.config)))

    def select_nbest_lists(self, turn: Turn) -> NBestLists:
        """Return the non-empty N-best lists of the configured recognisers, or of the others if `turn` has none."""
        config = self.config
        configured = [turn.asr[name] for name in config.recognisers if name in turn.asr]
        fallbacks = [nbest for name, nbest in turn.asr.items() if name not in config.recognisers]
        nbest_lists = configured or (fallbacks[: len(config.recognisers)] if config.recognisers else fallbacks)
        fallback_size = config.hypotheses * max(1, len(config.recognisers) // max(1, len(nbest_lists)))
        truncated = (nbest[: config.hypotheses if configured else fallback_size] for nbest in nbest_lists)
        return [nbest for nbest in truncated if any(split_words(hypothesis.text) for hypothesis in nbest)]

    def build_prompt(self, turns: Sequence[Turn], nbest_lists: NBestLists) -> Tokens:
        """Build the prompt for the last of `turns`, with `nbest_lists` as its hypotheses."""
        encode, token_budget = self.tokenizer.encode, self.tokenizer.spec.positions // 2
        tokens: Tokens = ()
        if self.config.context:
            previous = encode(_normalize_field(turns[-2].one_best if turns[:-1] else ""))[:_PREVIOUS_TURN_TOKENS]
            system = encode(_normalize_field(turns[-1].system))[-_SYSTEM_TOKENS:]
            tokens = (*previous, *encode("#"), *system, *encode("#"))
        one_best, *alternatives = [_normalize_field(text) for text in list_hypothesis_texts(nbest_lists)] or [""]
        if self.config.merged and alternatives and self.is_within_budget(one_best):
            network = encode(format_confusion_network(nbest_lists))
            # Truncation would drop the end of the turn, so a network that does not fit loses its alternatives.
            fits = len(tokens) + len(network) <= token_budget
            return self.tokenizer.add_special_tokens(tokens + (network if fits else encode(one_best)))
        tokens += encode(one_best)[: min(token_budget, _MAX_TURN_TOKENS)]
        for text in alternatives:
            segment = (*encode("|"), *encode("" if text == one_best else text))
            tokens += segment if len(tokens) + len(segment) < token_budget else ()
        return self.tokenizer.add_special_tokens(tokens)

    @property
    def max_turn_tokens(self) -> int:
        return min(_MAX_TURN_TOKENS, self.tokenizer.spec.positions // 4)

    def is_within_budget(self, text: str) -> bool:
        """Return whether `text` fits the model's output token budget."""
        return len(self.tokenizer.encode(_normalize_field(text))) <= self.max_turn_tokens

    def build_transcript_prefix(self, transcript: str) -> Tokens:
        """Return the start of every output whose transcript is exactly `transcript`."""
        if self.config.acts:
            return self.tokenizer.encode(f"{_normalize_field(transcript)} |")
        return (*self.tokenizer.encode(_normalize_field(transcript)), self.tokenizer.end_id)

    def compute_max_new_tokens(self, nbest_lists: NBestLists) -> int:
        """Return the output length above which an output counts as degenerate repetition."""
        texts = list_hypothesis_texts(nbest_lists) or [""]
        length = max(len(self.tokenizer.encode(_normalize_field(text))) for text in (texts[0], max(texts, key=len)))
        transcript_budget = 3 * min(length, _MAX_TURN_TOKENS) // 2 + _MARGIN_TOKENS
        return min(transcript_budget + (_ACT_TOKENS if self.config.acts else 0), self.tokenizer.spec.positions // 2 - 2)

    def parse_output(self, output: Tokens) -> tuple[str, str | None]:
        transcript, _, acts = self.tokenizer.decode(output).partition("|")
        return transcript.strip(), delinearize_acts(acts) if self.config.acts else None

    def generate_examples(self, dialogues: Iterable[Dialogue], rng: Random) -> Iterator[tuple[Tokens, Tokens]]:
        for turns in iterate_turn_windows(dialogues):
            turn, nbest_lists = turns[-1], self.select_nbest_lists(turns[-1])
            # A turn with acts but no reference transcript still supervises the acts, with its 1-best as the target.
            reference = turn.one_best if turn.user is None and turn.asr and self.config.acts else turn.user
            if reference is None or not self.is_within_budget(reference) or (self.config.acts and turn.acts is None):
                continue
            if nbest_lists or (turn.asr and self.config.acts):
                acts = f" | {linearize_acts(turn.acts or '')}" if self.config.acts else ""
                target = (*self.tokenizer.encode(_normalize_field(reference) + acts), self.tokenizer.end_id)
                yield self.build_prompt(turns, self._drop_hypotheses(nbest_lists, rng)), target

    def _drop_hypotheses(self, nbest_lists: NBestLists, rng: Random) -> NBestLists:
        """Apply hypothesis dropout: live input may have fewer hypotheses than the logs, and epochs should differ."""
        if not nbest_lists or (random_value := rng.random()) >= self.config.single_source + self.config.thinned:
            return nbest_lists
        if random_value < self.config.single_source:
            return [rng.choice(nbest_lists)[:1]]
        return [[h for h in nbest if rng.random() < _RETENTION_PROBABILITY] or nbest[:1] for nbest in nbest_lists]


def iterate_turn_windows(dialogues: Iterable[Dialogue]) -> Iterator[Sequence[Turn]]:
    """Yield each turn, preceded by the previous turn if there is one."""
    return (d.turns[max(0, index - 1) : index + 1] for d in dialogues for index in range(len(d.turns)))


def list_hypothesis_texts(nbest_lists: NBestLists) -> list[str]:
    return [hypothesis.text for nbest in nbest_lists for hypothesis in nbest]


def _normalize_field(text: str) -> str:
    return normalize_text(text.replace("|", " "))
