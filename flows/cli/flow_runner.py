"""Runs a flow from the command line, with a Prefect server, logging and signal handling."""

import logging
import os
import signal
import sys
from importlib import import_module


def configure_step_logging() -> None:
    """Log one line per step to stderr. Prefect's log, including tracebacks, goes only to its server."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    logging.raiseExceptions = False  # otherwise Prefect reports every log record that a stopped server misses
    logger = logging.getLogger("rehear")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False


def run_flow(entry_point: str, *arguments: object, **options: object) -> None:
    """Run a flow and print its result. `entry_point` is `module:function`, or one name if both are the same."""
    configure_step_logging()
    from prefect.exceptions import TerminationSignal

    from ..service.prefect_server import PrefectServerError, connect_prefect_server

    def raise_termination(signal_number: int, _: object) -> None:
        raise TerminationSignal(signal_number)

    # Prefect records the crash and resends SIGTERM, whose default handler would exit without a message.
    signal.signal(signal.SIGTERM, raise_termination)
    try:
        with connect_prefect_server():
            names = entry_point.split(":")
            print(getattr(import_module(f"..{names[0]}", __package__), names[-1])(*arguments, **options))
    except PrefectServerError as error:
        print("rehear:", error, file=sys.stderr, flush=True)
        os._exit(1)  # on a normal exit, Prefect would retry each unsent event for minutes
    except BaseException as error:
        # A signal can make Prefect's cleanup raise another exception, so search the chain for the interrupt.
        interrupt: BaseException | None = error
        while interrupt is not None and not isinstance(interrupt, KeyboardInterrupt | TerminationSignal):
            interrupt = interrupt.__context__
        if interrupt is None:
            raise
        print("Stopped. Completed steps are cached; rerun the same command to resume.", file=sys.stderr)
        sys.exit(128 + (signal.SIGINT if isinstance(interrupt, KeyboardInterrupt) else signal.SIGTERM))
