"""The records that a pipeline returns for a turn."""

from dataclasses import dataclass
from typing import Literal

RepairStage = Literal["name", "corrector", "time", "system"]


@dataclass(frozen=True)
class Repair:
    """A repair records one edit to the transcript or to a name in the state.

    Attributes:
        stage: `name`, `corrector` or `time` for a transcript edit. `system` if a name from a previous turn was
            matched against the system utterance.
        heard: The original text span.
        text: The replacement.
        score: The probability of a name or of the corrector's transcript. For the stage `system`, a similarity.
    """

    stage: RepairStage
    heard: str
    text: str
    score: float = 1.0


@dataclass(frozen=True)
class Result:
    """A result holds the pipeline's predictions for one turn.

    Attributes:
        transcript: The 1-best with the edits applied.
        acts: The dialogue acts, such as `inform(food=thai)`, or None if the model was not trained on acts.
        state: The dialogue state after this turn.
        repairs: The edits to the 1-best, in order, and the edits to names from previous turns.
        confidence: The probability that this turn's transcript, acts and state changes are all correct.
        suggestions: Likely names that were not applied, most probable first, for a "did you mean" question.
    """

    transcript: str
    acts: str | None
    state: dict[str, str]
    repairs: tuple[Repair, ...]
    confidence: float
    suggestions: tuple[Repair, ...] = ()
