"""Fits `DEFAULT_EDIT_WEIGHTS` on the dev dialogues of several models.

    python benchmarks/edit_weights.py MODEL_DIR DIALOGUES [MODEL_DIR DIALOGUES ...]

The shipped weights come from the demo's corrector and a DSTC2 corrector, both trained without clean turns.
"""

import sys
from pathlib import Path

from rehear.data_contracts.readers.corpus import read_corpus, select_dialogues
from rehear.models.evaluation.edit_fitting import (
    EditSample,
    collect_edit_samples,
    fit_edit_weights,
    list_single_hypothesis_dialogues,
)
from rehear.models.evaluation.harness import EvaluationHarness
from rehear.models.evaluation.stage_metrics import prepare_references
from rehear.models.evaluation.tuning import generate_tuning_dialogues
from rehear.models.pipeline.edit_evidence import EditFeatures


def collect_dev_samples(harness: EvaluationHarness, dialogues_path: Path) -> list[EditSample]:
    config = harness.config.model_copy(update={"tracking": False, "names_in_slots": None, "correction": 1})
    pipeline = harness.build_pipeline(config)
    dev = prepare_references(pipeline, select_dialogues(read_corpus([dialogues_path]), str(dialogues_path), "dev"))
    return collect_edit_samples(
        pipeline, [*dev, *generate_tuning_dialogues(dev, config), *list_single_hypothesis_dialogues(dev)]
    )


if __name__ == "__main__":
    paths = list(map(Path, sys.argv[1:]))
    pairs = zip(paths[::2], paths[1::2], strict=True)
    samples = [sample for model, path in pairs for sample in collect_dev_samples(EvaluationHarness(model), path)]
    for name, weight in fit_edit_weights(samples, [0] * len(EditFeatures._fields)).items():
        print(f"{name}={weight:.2f},")
