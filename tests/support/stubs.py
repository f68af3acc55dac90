"""Test doubles for the decoding engine and the pipeline's models."""

from rehear.data_contracts.dialogues import Turn
from rehear.data_contracts.model_directory import ModelNames, PipelineConfig
from rehear.models import Pipeline
from rehear.models.corrector.inference import Correction
from rehear.models.decoding.engine import GenerationOutput
from rehear.models.pipeline.loading import PipelineModels
from rehear.models.pipeline.name_registry import IndexedNames, NameRegistry
from rehear.models.pipeline.turn_processor import TurnProcessor


class FakeEngine:
    """A fake engine records each decoded prompt, and generates the text that `compute_output` returns for it."""

    def __init__(self, tokenizer, compute_output):
        self.tokenizer, self.compute_output, self.prompts = tokenizer, compute_output, []

    def generate(self, prompts, search, max_new_tokens, end_id):
        self.prompts += map(self.tokenizer.decode, prompts)
        outputs = [self.compute_output(text) for text in self.prompts[-len(prompts) :]]
        return [GenerationOutput((*self.tokenizer.encode(text), end_id)[:max_new_tokens], -1.0) for text in outputs]


def make_stub_pipeline(
    correction=None, log_prob=0.0, state=None, listed_names=(), correction_threshold=0, **config_fields
):
    """Return a pipeline whose corrector always predicts `correction`, and whose tracker always predicts `state`.

    With the default `correction_threshold`, only the guards reject an edit.
    """
    models = PipelineModels(
        corrector=correction
        and (lambda dialogues, search: [Correction(Turn(user=correction), log_prob) for _ in dialogues]),
        tracker=state and (lambda dialogues, beam_size: [(dict(state), 0.0) for _ in dialogues]),
    )
    names = NameRegistry(IndexedNames(ModelNames(listed={"town": list(listed_names)} if listed_names else {})))
    return Pipeline(TurnProcessor(PipelineConfig(correction=correction_threshold, **config_fields), models), names)
