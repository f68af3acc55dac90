import pytest

from rehear.data_contracts.errors import RehearError
from rehear.flows.experiments import load_experiment


@pytest.mark.parametrize("preset", ["quick", "cpu", "paper"])
def test_preset_has_all_rows_of_table_1(preset):
    experiment = load_experiment("dstc2", preset)
    assert sum(bool(row.published) for name, row in experiment.rows.items() if name != "paper-method") == 11
    assert ("semantic-truth-large" in experiment.select_rows()) == (preset == "paper")
    assert experiment.select_rows(["semantic-truth-large"]) == ["semantic-truth-large"]


def test_cpu_preset_uses_equal_pairs_and_full_test_split():
    experiment = load_experiment("dstc2", "cpu")
    systems = [experiment.resolve_system_config(name) for name in experiment.rows if name != "paper-method"]
    assert len({(system.sampling, system.training, system.model.history) for system in systems}) == 1
    assert experiment.data.dialogues.keys() == {"dev"}


def test_set_overrides_config_and_config_overrides_preset(tmp_path):
    (tmp_path / "own.jsonl").touch()
    (tmp_path / "mine.toml").write_text(
        "\ufeffseeds = [1]\ntraining.warmup = 0.5\ndata.test = 'own.jsonl'\n[rows.mine]\nmodel.history = 7\n"
    )
    assignments = ["seeds=[1,2]", "model.history=all", "rows.mine.label = it's mine", "rows.asr.base_model=a/b"]
    experiment = load_experiment("dstc2", "quick", tmp_path / "mine.toml", assignments)
    custom, asr = experiment.resolve_system_config("mine"), experiment.resolve_system_config("asr")
    assert (experiment.seeds, experiment.rows["mine"].label) == ([1, 2], "it's mine")
    assert (custom.model.history, custom.training.warmup, custom.sampling.hypotheses) == (7, 0.5, 2)
    assert (asr.model.history, asr.base_model) == ("all", "a/b")
    assert (experiment.data.test, experiment.data.dev) == ([str(tmp_path / "own.jsonl")], ["dstc2"])


def test_row_can_extend_or_clear_search_grid():
    assignments = ["search.sampling.epochs=[1,2]", "rows.joint.search.model.acts_weight=[0.5,2]"]
    experiment = load_experiment("dstc2", "quick", None, [*assignments, "rows.asr.search.sampling.epochs=[]"])
    grid = [(system.sampling.epochs, system.model.acts_weight) for _, system in experiment.expand_search_grid("joint")]
    assert grid == [(1, 0.5), (1, 2), (2, 0.5), (2, 2)]
    assert len(experiment.expand_search_grid("asr")) == 1


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["training.learnig_rate=1", "seeds=[]"], "seeds: .*; training.learnig_rate: unknown key"),
        (["training.learning_rate=-1"], "training.learning_rate: Input should be greater than 0"),
        (["training.learning_rate=inf"], "training.learning_rate: Input should be a finite number"),
        (["rows.asr.modle.history=1"], "rows.asr.modle: unknown key"),
        (["rows.asr.model.transcript_weight=0"], "rows.asr.model: transcript_weight, .* are all 0"),
        (["rows.asr.system=rerank"], "rows.asr: system 'rerank' requires model.ranking_weight"),
        (["search.sampling.epochs=2"], "search.sampling.epochs must be a list"),
        (["search.sampling.epoch=[2]"], "sampling.epoch: unknown key"),
        (['rows."../x".label=a'], r"rows\.\.\./x.*should match pattern"),
        (["seeds=[1,1]"], "a seed is repeated"),
        (["epochs"], "expected key=value"),
    ],
)
def test_invalid_setting_error_names_key(assignments, message):
    with pytest.raises(RehearError, match=message):
        load_experiment("dstc2", "quick", None, assignments)


@pytest.mark.parametrize(
    ("path", "has_history"), [("dstc2", True), ("/corpora/dstc2", True), ("my-dstc2", False), ("dstc2/own.csv", False)]
)
def test_preset_test_history_applies_only_to_its_own_files(path, has_history):
    assert bool(load_experiment("dstc2", "cpu").get_test_history([path])) == has_history
