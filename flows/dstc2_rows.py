"""The steps of each system in Table 1 of Qian et al."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from ..data_contracts.artifacts import Artifact
from ..data_contracts.config.decoding import DecodingMethod, SearchConfig
from ..data_contracts.config.dstc2 import Dstc2Experiment, Dstc2SystemConfig
from ..data_contracts.results import RowResult
from ..models import hardware
from ..tasks.steps.data import ingest_corpus
from ..tasks.steps.inference import decode_multitask, score_hypotheses
from ..tasks.steps.scoring import predict_baseline, rerank_hypotheses, score_predictions, sweep_lm_weights
from ..tasks.steps.training import export_model, train_multitask
from ..tasks.store.artifact_files import SCORES_FILE, read_json
from .components.experiment import ExperimentContext
from .components.step_runner import StepRunner


@dataclass(frozen=True)
class _TunedSystem:
    """A trained system whose hyperparameters are selected."""

    model: Artifact
    compute_dev_scores: Callable[[], dict[str, float]]
    predict_test: Callable[[], Artifact]
    predict_test_top_k: Callable[[], Artifact] | None = None
    search: SearchConfig | None = None


class Dstc2RowRunner:
    """Runs one row with one seed."""

    def __init__(
        self,
        experiment: Dstc2Experiment,
        context: ExperimentContext,
        turns: Mapping[str, Artifact],
        pairs: Mapping[str, Artifact],
        row_name: str,
        seed: int,
    ) -> None:
        self.context, self.turns, self.pairs, self.row_name, self.seed = context, turns, pairs, row_name, seed
        self.row, self.grid = experiment.rows[row_name], experiment.expand_search_grid(row_name)
        self.runner = StepRunner(context.runner.pins, f"{row_name}/{seed}/")

    def run_row(self) -> RowResult:
        run, test = self.runner.run, self.turns["test"]
        model, top_k_scores, grid_index, search = None, None, 0, None
        if self.row.predictions:
            predictions = run(ingest_corpus, "", [self.context.fetch_file(self.row.predictions)], check_acts=False)
        elif self.row.system == "baseline":
            predictions = run(predict_baseline, "", test, self.row.text)
        else:
            grid_index, system = self._search_grid()
            model, predictions, search = system.model, system.predict_test(), system.search
            if system.predict_test_top_k:
                top_k_scores = run(score_predictions, "test top-k", test, system.predict_test_top_k())
        return RowResult(
            self.row_name,
            self.seed,
            predictions,
            scores=run(score_predictions, "test", test, predictions),
            top_k_scores=top_k_scores,
            model=model,
            grid_index=grid_index,
            choices=self.runner.decisions,
            steps=self.runner.steps,
            search=search,
        )

    def _search_grid(self) -> tuple[int, _TunedSystem]:
        """Train every grid point and return the best on dev. Only that system is run on the test split."""
        tune_system = self._tune_generator if self.row.system == "generate" else self._tune_selector
        labels = [", ".join(f"{key}={value}" for key, value in point.items()) for point, _ in self.grid]
        systems = {label: tune_system(config, label) for label, (_, config) in zip(labels, self.grid, strict=True)}
        if len(systems) == 1:
            return 0, systems[labels[0]]
        dev_scores = {label: system.compute_dev_scores() for label, system in systems.items()}
        best_index = self.runner.select_best_option("search", dev_scores)
        return best_index, systems[labels[best_index]]

    def _tune_generator(self, config: Dstc2SystemConfig, grid_label: str) -> _TunedSystem:
        run, decoding, precision = self.runner.run, config.decoding, hardware.resolve_precision(config.precision)
        model = self._train_model(config, grid_label)
        uses_export = decoding.engine == "auto" and hardware.get_device() == "cpu"
        export = run(export_model, grid_label, model) if uses_export else None

        def predict_split(split: str, method: DecodingMethod, detail: str) -> Artifact:
            search = decoding.make_search_config(method, self.seed)
            return run(decode_multitask, detail, model, export, self.turns[split], self.row.text, search, precision)

        dev_scores: dict[str, dict[str, float]] = {}
        for method in decoding.methods:
            detail = f"dev {method} {grid_label}".strip()
            dev_scores[method] = self._score_dev(predict_split("dev", method, detail), detail)
        best_index = self.runner.select_best_option(f"decoding {grid_label}".strip(), dev_scores)
        best_method = list(dict.fromkeys(decoding.methods))[best_index]
        return _TunedSystem(
            model,
            compute_dev_scores=lambda: dev_scores[best_method],
            predict_test=lambda: predict_split("test", best_method, "test"),
            predict_test_top_k=(lambda: predict_split("test", "top-k", "test top-k"))
            if "top-k" in dev_scores
            else None,
            search=decoding.make_search_config(best_method, self.seed),
        )

    def _tune_selector(self, config: Dstc2SystemConfig, grid_label: str) -> _TunedSystem:
        """Tune a system that rescores with the language model head or reranks with the classifier head."""
        run, turns, precision = self.runner.run, self.turns, hardware.resolve_precision(config.precision)
        model = self._train_model(config, grid_label)
        head: Literal["language", "classifier"] = "language" if self.row.system == "rescore" else "classifier"

        def score_split(split: str) -> Artifact:
            return run(score_hypotheses, f"{split} {grid_label}".strip(), model, turns[split], head, precision)

        def predict_split(split: str, lm_weight: float | None) -> Artifact:
            return run(rerank_hypotheses, f"{split} {grid_label}".strip(), turns[split], score_split(split), lm_weight)

        if head == "classifier":
            return _TunedSystem(
                model,
                compute_dev_scores=lambda: self._score_dev(predict_split("dev", None), f"dev {grid_label}"),
                predict_test=lambda: predict_split("test", None),
            )
        weights = sorted(set(config.decoding.lm_weights))
        scores = read_json(
            run(sweep_lm_weights, grid_label, turns["dev"], score_split("dev"), weights).path / SCORES_FILE
        )
        scores_by_weight = dict(zip(map(str, weights), scores, strict=True))
        best_index = self.runner.select_best_option(f"weight {grid_label}".strip(), scores_by_weight)
        return _TunedSystem(model, lambda: scores[best_index], lambda: predict_split("test", weights[best_index]))

    def _train_model(self, config: Dstc2SystemConfig, grid_label: str) -> Artifact:
        base, train, dev = (
            self.context.fetch_model(config.base_model, config.revision),
            self.pairs["train"],
            self.pairs["dev"],
        )
        precision = hardware.resolve_precision(config.precision)
        return self.runner.run(
            train_multitask,
            grid_label,
            base,
            train,
            dev,
            config.model,
            config.sampling,
            config.training,
            precision,
            self.seed,
        )

    def _score_dev(self, predictions: Artifact, detail: str) -> dict[str, float]:
        scores = self.runner.run(score_predictions, detail, self.turns["dev"], predictions)
        return dict(read_json(scores.path / SCORES_FILE))
