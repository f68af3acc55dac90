"""Results of an experiment's rows, which are the input of its report."""

from dataclasses import dataclass, field

from .artifacts import Artifact
from .config.decoding import SearchConfig


@dataclass(frozen=True)
class TuningDecision:
    """Records a hyperparameter selected on the dev split, with the dev metrics of each option."""

    subject: str
    options: dict[str, dict[str, float]]
    chosen: str


@dataclass(frozen=True)
class CodeVersion:
    release: str
    commit: str | None
    """None if rehear runs neither from a Git checkout nor from an install of one."""
    is_modified: bool = False
    """Whether the source differs from `commit`."""


@dataclass(frozen=True)
class ReportProvenance:
    code_version: CodeVersion
    test_history: dict[str, str] = field(default_factory=dict)
    """For each test set's label, how often it was scored before the run. An empty value means not recorded."""


@dataclass(frozen=True)
class StepRecord:
    label: str
    artifact: Artifact
    pinned: bool = False


@dataclass(frozen=True)
class RowResult:
    """Holds the result of one row for one seed, test condition and split."""

    row: str
    seed: int
    predictions: Artifact
    scores: Artifact
    condition: str = ""
    split: str = "test"
    rules: Artifact | None = None
    """The tuned name repair rules."""
    top_k_scores: Artifact | None = None
    model: Artifact | None = None
    grid_index: int = 0
    """The index of the search grid point selected on the dev split."""
    choices: list[TuningDecision] = field(default_factory=list)
    steps: list[StepRecord] = field(default_factory=list)
    search: SearchConfig | None = None
    """The decoding parameters of a row with `system = "generate"`."""
    is_text_input: bool = False
    """Whether the row's tracker read the reference transcripts, without correction or repair."""


@dataclass(frozen=True)
class RecipeTestSet:
    name: str
    label: str
    metrics: tuple[str, ...]
    turns: Artifact


@dataclass(frozen=True)
class TestSetResult:
    """Holds the default recipe's result on one test set."""

    test_set: RecipeTestSet
    predictions: Artifact
    baseline_predictions: Artifact | None = None
    """The baseline row's predictions, for the paired comparison."""


@dataclass(frozen=True)
class RecipeResult:
    test_results: list[TestSetResult]
    tuned: Artifact
    ablation: Artifact
    steps: list[StepRecord]
