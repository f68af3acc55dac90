"""Measures how many correct transcripts a model changes, and how well its confidence is calibrated.

The references of CORPUS are the hypotheses. A rewritten time format is not a change. With --familiar, the expected
calibration error is that of an even mix of those turns and the test split of the model's own corpus.

    python benchmarks/unchanged.py MODEL_DIR CORPUS [--familiar DIALOGUES]
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import typer

from rehear.data_contracts.dialogues import Dialogue, Hypothesis, Turn
from rehear.models import Pipeline, Result, TimeStyle, read_corpus, rewrite_times
from rehear.models.evaluation.tuning import label_correct_turns
from rehear.models.text.normalization import normalize_text

BIN_COUNT = 10

ConfidenceSample = tuple[float, bool]


def collect_samples(outputs: Iterable[tuple[Dialogue, list[Result]]], *, is_tracking: bool) -> list[ConfidenceSample]:
    return [
        (result.confidence, label)
        for dialogue, results in outputs
        for result, label in zip(results, label_correct_turns(dialogue, results, is_tracking=is_tracking), strict=True)
        if label is not None
    ]


def compute_calibration_error(groups: Sequence[Sequence[ConfidenceSample]]) -> float:
    """Give every group the same total weight."""
    gaps: defaultdict[int, float] = defaultdict(float)
    for samples in groups:
        for confidence, is_correct in samples:
            gaps[min(int(confidence * BIN_COUNT), BIN_COUNT - 1)] += (confidence - is_correct) / len(samples)
    return sum(map(abs, gaps.values())) / len(groups)


def main(model: Path, corpus: Path, familiar: Path | None = None) -> None:
    pipeline = Pipeline.load(model)
    style, is_tracking = TimeStyle.like(pipeline.processor.config.times_like), pipeline.processor.is_tracking
    # The corpus is from another domain, so the correct state is empty.
    dialogues = (
        d.with_turns(
            Turn(t.system, {"": (Hypothesis(t.user),)}, t.user, state={}) for t in d.turns if t.user is not None
        )
        for d in read_corpus([corpus])
    )
    outputs, changed_count = list(pipeline.iterate_results(dialogues)), 0
    pairs = [pair for dialogue, results in outputs for pair in zip(dialogue.turns, results, strict=True)]
    for turn, result in pairs:
        if len({normalize_text(rewrite_times(text, style)) for text in (turn.one_best, result.transcript)}) > 1:
            changed_count += 1
            print(f"{turn.one_best} -> {result.transcript}")
    print(f"changed: {changed_count} of {len(pairs)} turns ({changed_count / len(pairs):.2%})")
    if familiar:
        test_outputs = pipeline.iterate_results(d for d in read_corpus([familiar]) if d.split == "test")
        groups = [collect_samples(group, is_tracking=is_tracking) for group in (test_outputs, outputs)]
        for label, selected in {"familiar": groups[:1], "unfamiliar": groups[1:], "even mix": groups}.items():
            print(f"expected calibration error, {label}: {compute_calibration_error(selected):.3f}")


if __name__ == "__main__":
    typer.run(main)
