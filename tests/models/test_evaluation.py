"""Tests tuning on the dev split and the decoding cache, with stub models."""

from dataclasses import dataclass

from rehear.data_contracts.config.decoding import SearchConfig
from rehear.data_contracts.dialogues import Dialogue, Hypothesis, Turn
from rehear.data_contracts.model_directory import ModelNames, PipelineConfig
from rehear.models import Pipeline
from rehear.models.decoding.engine import GenerationOutput
from rehear.models.evaluation.harness import CachingEngine
from rehear.models.evaluation.tuning import tune_config
from rehear.models.pipeline.loading import PipelineModels
from rehear.models.pipeline.name_registry import IndexedNames, NameRegistry
from rehear.models.pipeline.turn_processor import TurnProcessor
from support.factories import make_dialogue, make_turn
from support.stubs import make_stub_pipeline


@dataclass
class FakeHarness:
    config: PipelineConfig
    models: PipelineModels
    names: NameRegistry

    def build_pipeline(self, config):
        return Pipeline(TurnProcessor(config, self.models), self.names)


def test_tuning_raises_threshold_for_incomplete_name_dictionary():
    harness = FakeHarness(
        PipelineConfig(name_slots={"to": ["town"]}, names_in_text=None, networks=["tracker"]),
        PipelineModels(tracker=lambda dialogues, beam_size: [({"to": turns[-1].user}, 0.0) for _, turns in dialogues]),
        NameRegistry(IndexedNames(ModelNames(listed={"town": ["christiansburg", "montauk manor"]}))),
    )

    def tune_threshold(*pairs):
        dev = [Dialogue(text, (Turn("", {"a": (Hypothesis(text),)}, state={"to": name}),)) for text, name in pairs]
        return tune_config(harness, dev)[0].names_in_slots

    unlisted_pair, listed_pair = ("montauk manner", "montauk manner"), ("montauk manner", "montauk manor")
    score = harness.names.closest(["montauk manner"]).score
    clear_pair = "christiansberg", "christiansburg"
    assert tune_threshold(clear_pair, listed_pair) <= score < tune_threshold(clear_pair, unlisted_pair)


def test_tuning_disables_stage_that_degrades_dev_metrics():
    pipeline = make_stub_pipeline("a tray to uvalde at six thirty p m", listed_names=["Uvalde"])
    harness = FakeHarness(pipeline.processor.config, pipeline.processor.models, pipeline.names)
    dev = [make_dialogue(make_turn("a train to uvaldee at six thirty p m", user="a train to uvalde at six thirty p m"))]
    config, decisions = tune_config(harness, dev)
    assert (config.correction, config.times_in_text) == (None, False)
    assert config.names_in_text is not None
    assert [decision["setting"] for decision in decisions] == ["correction", "names_in_text", "times_in_text"]


def test_caching_engine_reuses_output_only_for_equal_max_new_tokens():
    requested_limits = []

    class TruncatingEngine:
        def generate(self, prompts, search, max_new_tokens, end_id):
            requested_limits.append(max_new_tokens)
            return [GenerationOutput((*prompt, end_id)[:max_new_tokens], 0.0) for prompt in prompts]

    engine = CachingEngine(TruncatingEngine())
    outputs = [engine.generate([(7, 8, 9)], SearchConfig(), limit, 1)[0].tokens for limit in (2, 4, 4)]
    assert outputs == [(7, 8), (7, 8, 9, 1), (7, 8, 9, 1)]
    assert requested_limits == [2, 4]
