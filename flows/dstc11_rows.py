"""The steps of the method of Jiang et al.: correct the transcript, track the state, repair names and times."""

from dataclasses import dataclass, replace

from ..data_contracts.artifacts import Artifact, Source
from ..data_contracts.config.corrector import CorrectorConfig
from ..data_contracts.config.dstc11 import AugmentedFinetuneConfig, Dstc11Experiment, Dstc11RowConfig
from ..data_contracts.config.tracker import SlotDescription
from ..data_contracts.model_directory import CORRECTOR, TRACKER
from ..data_contracts.results import RowResult
from ..data_contracts.turns_table import load_dialogues
from ..tasks.steps.augmentation import simulate_asr
from ..tasks.steps.data import ingest_corpus
from ..tasks.steps.inference import TurnsWithTranscripts
from ..tasks.steps.repair import repair_states, tune_rules
from ..tasks.steps.scoring import score_states, score_texts, select_one_best
from .components.experiment import ExperimentContext
from .components.model_steps import ModelSteps
from .dstc11_data import ConditionSplit, Dstc11Inputs


@dataclass(frozen=True)
class Dstc11RowRunner:
    """Runs rows with one seed. The step runner runs each step once, however many rows request it."""

    experiment: Dstc11Experiment
    context: ExperimentContext
    inputs: Dstc11Inputs
    steps: ModelSteps
    slot_descriptions: tuple[SlotDescription, ...]

    def run_row(self, row_name: str, key: ConditionSplit) -> RowResult | None:
        """Return the row's result, or None if the condition lacks the recogniser or the file that the row reads."""
        run, references = self.steps.runner.run, self.inputs.turns[key]
        row, label, rules = self.experiment.rows[row_name], f"{row_name} {key.label}", None
        if row.predictions:
            if not (path := row.predictions.get(key.condition)):
                return None
            predictions = run(ingest_corpus, label, [self.context.fetch_file(path)], check_acts=False)
        elif not self._is_text_available(row.text, key):
            return None
        elif row.task == "correction":
            predictions = self.predict_transcripts(row.text, key)
        else:
            predictions, rules = self.predict_states(row_name, row, key), self._tune_name_rules(row)
        if row.task == "correction":
            scores = run(score_texts, label, references, predictions)
        else:
            scores = self._score_states(label, references, predictions)
        return RowResult(
            row_name, self.steps.seed, predictions, scores, condition=key.condition, split=key.split, rules=rules
        )

    def run_row_on_dev_text(self, row_name: str) -> RowResult | None:
        """Score the row's tracker alone on the dev split's reference transcripts, or return None if it has none."""
        key = ConditionSplit(self.inputs.train_condition, "dev")
        if not self._is_text_available("transcript", key):
            return None
        predictions = self.track_states(self.experiment.rows[row_name].model_copy(update={"text": "transcript"}), key)
        scores = self._score_states(f"{row_name} transcript {key.label}", self.inputs.turns[key], predictions)
        return RowResult(
            row_name, self.steps.seed, predictions, scores, condition=key.condition, split=key.split, is_text_input=True
        )

    def train_models(self, row: Dstc11RowConfig) -> dict[str, Artifact]:
        trained = {CORRECTOR: self._train_corrector(row.text)} if row.text in self.experiment.correctors else {}
        return trained | {TRACKER: self._train_tracker(row)}

    def predict_transcripts(self, text_name: str, key: ConditionSplit) -> Artifact:
        return self._predict_transcripts(text_name, key.label, self.inputs.turns[key], self.inputs.recognisers[key])

    def track_states(self, row: Dstc11RowConfig, key: ConditionSplit) -> Artifact:
        turns, label = (self.inputs.turns[key], self.predict_transcripts(row.text, key)), f"{row.text} {key.label}"
        return self._run_tracker(row, label, turns)

    def track_text_test_set(self, row: Dstc11RowConfig) -> Artifact:
        """Track the states of text input, which needs no correction or repair."""
        return self._run_tracker(row, "written test", (self.inputs.text_test, self.inputs.text_test))

    def predict_states(self, row_name: str, row: Dstc11RowConfig, key: ConditionSplit) -> Artifact:
        """Track and repair. The tracker reads its unrepaired states, so rows that differ in repair share its output."""
        tracked = self.track_states(row, key)
        if not row.repair:
            return tracked
        turns, names, slots = self.inputs.turns[key], self.inputs.names.for_repair, self.experiment.slots
        # On the dev split, its own labels would leak the references.
        labelled, rules = self.inputs.list_labelled_turns(include_dev=key.split == "test"), self._tune_name_rules(row)
        label, times_like = f"{row_name} {key.label}", self.experiment.times_like if "times" in row.repair else None
        return self.steps.runner.run(repair_states, label, turns, tracked, names, labelled, slots, rules, times_like)

    def _run_tracker(self, row: Dstc11RowConfig, data_label: str, turns: TurnsWithTranscripts) -> Artifact:
        is_trippy = self.experiment.resolve_tracker_config(row).architecture == "trippy"
        track_states = self.steps.track_trippy_states if is_trippy else self.steps.track_states
        return track_states(self._get_tracker_name(row), self._train_tracker(row), data_label, turns)

    def _score_states(self, label: str, references: Artifact, predictions: Artifact) -> Artifact:
        name_slots, extra_slots = list(self.experiment.slots), self.experiment.tracker.model.slots
        train = self.inputs.get_split("train")
        return self.steps.runner.run(score_states, label, references, predictions, name_slots, extra_slots, train)

    def _tune_name_rules(self, row: Dstc11RowConfig) -> Artifact | None:
        if "names" not in row.repair:
            return None
        inputs, slots, paper_slots = self.inputs, self.experiment.slots, self.experiment.paper_slots
        tracked = self.track_states(row, ConditionSplit(inputs.train_condition, "dev"))
        dev, names, labelled = (
            inputs.get_split("dev"),
            inputs.names.for_repair,
            inputs.list_labelled_turns(include_dev=False),
        )
        label = f"{self._get_tracker_name(row)} {row.text}"
        return self.steps.runner.run(tune_rules, label, dev, tracked, names, labelled, slots, paper_slots)

    def _train_corrector(self, name: str) -> Artifact:
        config, first_stage = self.experiment.resolve_corrector_config(name), self.experiment.first_stage
        train, dev = self.inputs.get_split("train"), self.inputs.get_split("dev")
        base: Source | Artifact = self.context.fetch_model(first_stage.base_model, first_stage.revision)
        if config.two_stage:
            turns, model = self._generate_turns(first_stage), CorrectorConfig(single_source=1)
            base = self.steps.train_corrector("first stage", base, [turns], dev, model, first_stage)
        model = replace(config.model, recognisers=self._list_corrector_recognisers(name))
        return self.steps.train_corrector(name, base, [train], dev, model, config)

    def _train_tracker(self, row: Dstc11RowConfig) -> Artifact:
        config, inputs = self.experiment.resolve_tracker_config(row), self.inputs
        turns, label = self._generate_turns(config), _format_augmentation_label(config)
        train = turns, self._predict_transcripts(config.text, label, turns, inputs.train_recognisers)
        dev = (
            inputs.get_split("dev"),
            self.predict_transcripts(config.text, ConditionSplit(inputs.train_condition, "dev")),
        )
        name, model = self._get_tracker_name(row), config.model
        base = self.context.fetch_model(config.base_model, config.revision)
        if config.architecture == "trippy":
            return self.steps.train_trippy(name, base, train, dev, model, config)
        if model.format == "d3st":  # a description in the config overrides the schema file's
            model = replace(model, descriptions=(*self.slot_descriptions, *model.descriptions))
        return self.steps.train_tracker(name, base, [train], dev, model, config)

    def _list_corrector_recognisers(self, name: str) -> tuple[str, ...]:
        """Return the recognisers of the training data that the corrector `name` reads."""
        requested = self.experiment.resolve_corrector_config(name).model.recognisers
        return tuple(
            recogniser for recogniser in self.inputs.train_recognisers if recogniser in requested or not requested
        )

    def _is_text_available(self, text_name: str, key: ConditionSplit) -> bool:
        required = (
            self._list_corrector_recognisers(text_name) if text_name in self.experiment.correctors else [text_name]
        )
        if text_name == "transcript":
            dialogues = load_dialogues(self.inputs.turns[key].path)
            return any(turn.user is not None for dialogue in dialogues for turn in dialogue.turns)
        return text_name == "better" or not set(required).isdisjoint(self.inputs.recognisers[key])

    def _predict_transcripts(
        self, text_name: str, data_label: str, turns: Artifact, recognisers: list[str]
    ) -> Artifact:
        if text_name == "transcript":
            return turns
        if text_name in self.experiment.correctors:
            return self.steps.correct_transcripts(text_name, self._train_corrector(text_name), data_label, turns)
        recogniser = recognisers[0] if text_name == "better" else text_name
        return self.steps.runner.run(select_one_best, f"{recogniser} {data_label}", turns, recogniser)

    def _generate_turns(self, config: AugmentedFinetuneConfig) -> Artifact:
        experiment, inputs, steps = self.experiment, self.inputs, self.steps
        names, slots = (
            inputs.names.for_augmentation,
            {slot: experiment.slots[slot] for slot in experiment.replaced_slots},
        )
        copies = steps.replace_slots(inputs.text_corpus, names, slots, experiment.times_like, config.copies)
        label = _format_augmentation_label(config)
        return steps.runner.run(simulate_asr, label, copies, inputs.error_model, config.turns, steps.seed)

    def _get_tracker_name(self, row: Dstc11RowConfig) -> str:
        """Return the tracker's label. One with overrides is named after the first row that has those overrides."""
        row_names = (name for name, candidate in self.experiment.rows.items() if candidate.tracker == row.tracker)
        return f"tracker of {next(row_names)}" if row.tracker else "tracker"


def _format_augmentation_label(config: AugmentedFinetuneConfig) -> str:
    return f"{config.copies}x" if config.turns == "all" else f"{config.copies}x {config.turns}"
