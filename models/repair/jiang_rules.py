"""The post-processing of Jiang et al. (2023), section 2.3.1: name and time repair in predicted states."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import product
from typing import Any

from rapidfuzz import fuzz, process

from ...data_contracts.dialogues import Dialogue
from ...data_contracts.slot_values import NULL_SLOT_VALUES
from ..scoring.metrics import compute_metrics
from ..text.normalization import contains_phrase, normalize_text
from ..text.time_normalization import TimeStyle, rewrite_time
from .mentions import join_system_utterances
from .name_index import Match

SCORERS = ("WRatio", "ratio")
"""Names of rapidfuzz scorers. The first is rapidfuzz's default."""

JiangOptions = Mapping[str, Any]
"""The keyword arguments of `JiangRules.match`, which the paper does not specify."""

# The strictest threshold comes first, so it is selected in a tie.
_OPTION_GRID = [
    {"threshold": percent / 100, "scorer": scorer, "spaces": spaces}
    for percent, scorer, spaces in product(range(100, 55, -4), SCORERS, (True, False))
]


class JiangRules:
    """Matches a value against a name dictionary by the paper's rules i to v.

    The paper specifies neither `scorer` nor `threshold`, nor whether the length of a value includes `spaces`.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[str, str] = {}
        for name in names:
            self._names.setdefault(normalize_text(name), name)
        keys = list(self._names)
        self._extract_top_ten = lru_cache(maxsize=4096)(
            lambda value, scorer: process.extract(value, keys, scorer=getattr(fuzz, scorer), limit=10)
        )

    def match(
        self, text: str, context: str = "", threshold: float = 0.9, *, scorer: str = SCORERS[0], spaces: bool = True
    ) -> Match | None:
        value = normalize_text(text)
        length = len(value if spaces else value.replace(" ", ""))
        candidates = [
            (name, score / 100)
            for name, score, _ in (self._extract_top_ten(value, scorer) if value else ())  # rule i: top 10
            if not (len(name.split()) == 1 and len(name) < length)  # rule ii: drop shorter one-word names
            and len(name.split()) < len(value.split()) + 2  # rule iii: drop names with 2 or more extra words
            and score / 100 >= threshold  # rule v: apply the threshold
        ]
        if len(candidates) > 1:
            candidates.sort(key=lambda item: not contains_phrase(context, item[0]))  # rule iv: prefer context names
        return Match(self._names[candidates[0][0]], candidates[0][1]) if candidates else None


@dataclass(frozen=True)
class StateRepair:
    rules: Mapping[str, JiangRules]
    options: Mapping[str, JiangOptions]
    """The match options of each slot whose names are repaired."""
    styles: Mapping[str, TimeStyle]
    """The output format of each slot whose times are rewritten."""

    def repair_value(self, slot: str, value: str, context: str) -> str:
        if slot in self.options and value not in NULL_SLOT_VALUES:
            match = self.rules[slot].match(value, context, **self.options[slot])
            return match.name if match else value
        return rewrite_time(value, self.styles[slot]) if slot in self.styles else value

    def repair_dialogues(self, dialogues: Sequence[Dialogue], predictions: Sequence[Dialogue]) -> Iterator[Dialogue]:
        """Repair the states in `predictions`. Only the system utterances up to each turn are read from `dialogues`."""
        for dialogue, prediction in zip(dialogues, predictions, strict=True):
            turns = []
            for index, turn in enumerate(prediction.turns):
                context = join_system_utterances(dialogue, index)
                state = {slot: self.repair_value(slot, value, context) for slot, value in (turn.state or {}).items()}
                turns.append(replace(turn, state=state))
            yield prediction.with_turns(turns)


def build_slot_rules(names: Mapping[str, tuple[str, ...]], slots: Sequence[str]) -> dict[str, JiangRules]:
    build_rules = cache(JiangRules)
    return {slot: build_rules(names[slot]) for slot in slots}


def tune_rule_options(
    dev: Sequence[Dialogue], predictions: Sequence[Dialogue], rules: Mapping[str, JiangRules]
) -> dict[str, JiangOptions]:
    """Select the options with the lowest slot error rate on `dev`, per dictionary because their coverage differs.

    The slot error rate responds to every value, whereas joint goal accuracy responds to few.
    """

    def compute_error_rate(slots: Sequence[str], options: JiangOptions) -> float:
        repair = StateRepair(rules, dict.fromkeys(slots, options), {})
        return compute_metrics(dev, repair.repair_dialogues(dev, predictions)).get("slot_error_rate", 0)

    selected_options: dict[str, JiangOptions] = {}
    for dictionary in dict.fromkeys(rules.values()):
        slots = [slot for slot in rules if rules[slot] is dictionary]
        error_rates = [compute_error_rate(slots, options) for options in _OPTION_GRID]
        selected_options |= dict.fromkeys(slots, _OPTION_GRID[error_rates.index(min(error_rates))])
    return selected_options
