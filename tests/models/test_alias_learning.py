from rehear.data_contracts.dialogues import Dialogue, Hypothesis, Turn
from rehear.data_contracts.model_directory import ModelNames, PipelineConfig
from rehear.models.evaluation.alias_learning import adapt_names

NAMES = ModelNames(listed={"person": ["Ngozi", "Siobhan"]}, aliases={"Ngozi": ["en gozi"]})
MISRECOGNIZED = ("ask for Ngozi today", "ask for and go see today")
CORRECT = ("come and go see it", "come and go see it")


def adapt_aliases(train_pairs, dev_pairs):
    train, dev = (
        [
            Dialogue(str(index), (Turn("", {"a": (Hypothesis(text),)}, user),))
            for index, (user, text) in enumerate(pairs)
        ]
        for pairs in (train_pairs, dev_pairs)
    )
    return adapt_names(NAMES, PipelineConfig(), train, dev).aliases


def test_recurring_misrecognition_becomes_alias():
    assert adapt_aliases([MISRECOGNIZED] * 4, [MISRECOGNIZED]) == {"Ngozi": ["en gozi", "and go see"]}


def test_rare_or_ambiguous_misrecognition_is_not_learned():
    assert adapt_aliases([MISRECOGNIZED] * 3, [MISRECOGNIZED]) == NAMES.aliases
    assert adapt_aliases([MISRECOGNIZED] * 4 + [CORRECT] * 2, [MISRECOGNIZED]) == NAMES.aliases


def test_alias_is_rejected_unless_it_helps_on_dev():
    assert adapt_aliases([MISRECOGNIZED] * 4, [CORRECT]) == NAMES.aliases
