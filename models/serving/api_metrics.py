"""The Prometheus metrics of the HTTP API. No label value comes from a request, so none holds a caller's text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ..pipeline.result import Result
from .name_reloading import ReloadingPipeline


class ApiMetrics:
    def __init__(self, source: ReloadingPipeline) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.responses = Counter("rehear_responses", "HTTP responses.", ["path", "status"], registry=registry)
        self.pending_turns = Gauge("rehear_pending_turns", "Turns that are queued or running.", registry=registry)
        self._duration = Histogram("rehear_turn_seconds", "Turn latency, including the queue.", registry=registry)
        self._repairs = Counter("rehear_repairs", "Repairs in committed turns.", ["stage"], registry=registry)
        Gauge("rehear_names", "Names in the name lists.", registry=registry).set_function(lambda: source.name_count)
        invalid_lists = Gauge("rehear_invalid_name_lists", "Name lists whose last reload failed.", registry=registry)
        invalid_lists.set_function(lambda: len(source.invalid_paths))

    def record_turn(self, result: Result, duration_seconds: float, *, is_committed: bool) -> None:
        self._duration.observe(duration_seconds)
        for repair in result.repairs if is_committed else ():
            self._repairs.labels(repair.stage).inc()
