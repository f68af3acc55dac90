"""Implements N-best augmentation: each hypothesis of a turn is paired with the turn's reference transcript."""

from collections.abc import Iterable, Iterator

from ...data_contracts.dialogues import Dialogue
from ...data_contracts.nbest_tables import NBestPair
from ..text.normalization import find_oracle_rank
from .prompts import get_dialogue_history


def generate_nbest_pairs(dialogues: Iterable[Dialogue]) -> Iterator[NBestPair]:
    """Yield one pair per hypothesis. Skip untranscribed turns, and empty hypotheses as in Qian et al.'s pair count."""
    for dialogue in dialogues:
        for index, turn in enumerate(dialogue.turns):
            if turn.user is None:
                continue
            hypotheses = [hypothesis.text for hypothesis in turn.hypotheses]
            # The reference replaces the oracle hypothesis among the classifier's candidates.
            excluded_texts = {hypotheses[find_oracle_rank(turn.user, hypotheses)], turn.user}
            negatives = [text for text in dict.fromkeys(hypotheses) if text not in excluded_texts]
            history = get_dialogue_history(dialogue, index)
            for rank, text in enumerate(hypotheses):
                if text.strip():
                    yield NBestPair(
                        dialogue_id=dialogue.id,
                        turn=index,
                        rank=rank,
                        history=history,
                        hypothesis=text,
                        transcript=turn.user,
                        acts=turn.acts,
                        rivals=negatives,
                    )
