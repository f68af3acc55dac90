"""A transcribed utterance with its hypotheses, as the name repair benchmarks provide it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Utterance:
    """One row of a name repair benchmark.

    Attributes:
        dialogue_id: The call or chapter. Its utterances are correlated, so splits and resampling keep it whole.
        reference: What was spoken. For a lookup benchmark, that is only the name.
        hypotheses: Each recogniser's 1-best, or one recogniser's N-best list for a lookup benchmark.
        names: The utterance's own name list, if the benchmark defines one.
        spoken_names: The annotated names in `reference`, if the corpus has annotations.
        system_text: The system's utterances so far, one per line.
    """

    dialogue_id: str
    reference: str
    hypotheses: tuple[str, ...]
    names: tuple[str, ...] | None = None
    spoken_names: tuple[str, ...] | None = None
    system_text: str = ""
