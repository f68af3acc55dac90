"""Explains that a command needs a dependency that `rehear-runtime` omits."""

from collections.abc import Sequence

_FLOW_COMMANDS = ("run", "train", "crawl", "serve")


def describe_missing_module(error: ModuleNotFoundError, arguments: Sequence[str]) -> str:
    """Return the error message for the command line `arguments`. Reraise `error` unless the runtime is installed."""
    from importlib.metadata import distributions

    if not any(distributions(name="rehear-runtime")):
        raise error
    command, package = arguments[0], (error.name or "").partition(".")[0]
    if package == "pyarrow" and command not in _FLOW_COMMANDS:
        return (
            "Parquet files need pyarrow; install rehear-runtime with the extra [parquet], or run: pip install pyarrow"
        )
    requirement = "runs a Prefect flow" if command in _FLOW_COMMANDS else f"needs the package {package}"
    return (
        f"'{command}' {requirement}, which rehear-runtime does not support; "
        "install the full distribution in another environment, with 'pip install .' in a checkout of rehear"
    )
