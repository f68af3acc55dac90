"""Runs `rehear serve` in a subprocess and calls its API."""

import signal
from contextlib import contextmanager

import httpx

from support.cli_process import finish_command, start_command, wait_until


class RetryTransport(httpx.HTTPTransport):
    """Retries on HTTP 503, which Prefect returns while SQLite is locked. Prefect's clients do the same."""

    def handle_request(self, request):
        return wait_until(
            lambda: (response := super(RetryTransport, self).handle_request(request)).status_code != 503 and response
        )


class ServiceProcess:
    def __init__(self, home_directory, *arguments, **environment):
        self.home_directory = home_directory
        defaults = {"REHEAR_HOME": home_directory, "REHEAR_STORE": "", "PREFECT_HOME": "", "PREFECT_API_URL": ""}
        self.arguments, self.environment = arguments, defaults | environment
        self.start_process()

    def restart_process(self):
        self.stop_process()
        self.start_process()

    def start_process(self):
        self.process = start_command("serve", "--port", 0, *self.arguments, **self.environment)
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.stderr.read()
        self.api = httpx.Client(base_url=f"{self.url}/api", timeout=60, transport=RetryTransport())

    def get_deployment(self, flow):
        return self.api.get(f"/deployments/name/{flow}/{flow}").raise_for_status().json()

    def submit_run(self, flow, **parameters):
        endpoint = f"/deployments/{self.get_deployment(flow)['id']}/create_flow_run"
        return self.api.post(endpoint, json={"parameters": parameters}).raise_for_status().json()["id"]

    def get_run_state(self, run_id):
        return self.api.get(f"/flow_runs/{run_id}").json()["state"]

    def wait_for_final_state(self, run_id):
        return wait_until(
            lambda: (
                (state := self.get_run_state(run_id))["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
                and state
            ),
            timeout_seconds=300,
        )

    def list_resources(self, resource, **filters):
        return self.api.post(f"/{resource}/filter", json=filters).raise_for_status().json()

    def stop_process(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        return finish_command(self.process)


@contextmanager
def start_service(home_directory, *arguments, **environment):
    service = ServiceProcess(home_directory, *arguments, **environment)
    try:
        yield service
    finally:
        if service.process.poll() is None:
            service.stop_process()
