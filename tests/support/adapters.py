"""Helpers for the adapter tests. They import no training dependency, so they also run on `rehear-runtime`."""

from pathlib import Path
from threading import Event

from rehear.models import Conversation, Pipeline
from rehear.models.serving.live_dialogue import WARM_UP_TEXT

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
TIMEOUT_SECONDS = 120


class RecordingConversation(Conversation):
    """Records (hypothesis texts, system, commit) per call. A call waits for `is_released`, then raises any `error`."""

    def __init__(self, error=None, *, is_blocked=False):
        super().__init__(Pipeline.from_names(["Naturita", "Rosepine"]))
        self.calls, self.error, self.is_called, self.is_released = [], error, Event(), Event()
        if not is_blocked:
            self.is_released.set()

    def hear(self, hypotheses, system="", commit=True):
        if hypotheses != WARM_UP_TEXT:
            self.calls.append(([hypothesis["text"] for hypothesis in hypotheses], system, commit))
            self.is_called.set()
            assert self.is_released.wait(TIMEOUT_SECONDS)
            if self.error:
                raise self.error
        return super().hear(hypotheses, system, commit)
