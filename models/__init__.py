"""The public Python API. No module of this package needs Prefect."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .hardware import configure_openmp

if TYPE_CHECKING:
    from ..data_contracts.errors import RehearError as RehearError
    from ..data_contracts.readers.corpus import read_corpus as read_corpus
    from .pipeline.pipeline import Conversation as Conversation
    from .pipeline.pipeline import Pipeline as Pipeline
    from .pipeline.result import Repair as Repair
    from .pipeline.result import Result as Result
    from .repair.name_detection import find_names as find_names
    from .repair.name_detection import repair_names as repair_names
    from .repair.name_index import Match as Match
    from .repair.name_index import NameIndex as NameIndex
    from .text.edits import Edit as Edit
    from .text.time_normalization import TimeStyle as TimeStyle
    from .text.time_normalization import find_times as find_times
    from .text.time_normalization import rewrite_time as rewrite_time
    from .text.time_normalization import rewrite_times as rewrite_times
    from .text.time_parsing import parse_time as parse_time

# This must run before a submodule imports torch or CTranslate2, whose OpenMP runtimes read their settings on load.
configure_openmp()

_EXPORTS = {
    ".pipeline.pipeline": ("Pipeline", "Conversation"),
    ".pipeline.result": ("Result", "Repair"),
    ".repair.name_index": ("NameIndex", "Match"),
    ".repair.name_detection": ("find_names", "repair_names"),
    ".text.edits": ("Edit",),
    ".text.time_parsing": ("parse_time",),
    ".text.time_normalization": ("TimeStyle", "find_times", "rewrite_time", "rewrite_times"),
    "..data_contracts.readers.corpus": ("read_corpus",),
    "..data_contracts.errors": ("RehearError",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that scoring and training do not load the API's dependencies."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
