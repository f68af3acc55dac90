"""The HTTP API, on a real server at a loopback address."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from threading import Event, Thread

import httpx
import pytest

from rehear.data_contracts.dialogues import Turn
from rehear.data_contracts.errors import RehearError
from rehear.data_contracts.readers.name_lists import read_name_list
from rehear.models import Pipeline
from rehear.models.corrector.inference import Correction
from rehear.models.serving.api import create_app
from rehear.models.serving.api_schema import MAX_REQUEST_BYTES
from rehear.models.serving.api_server import bind_socket, create_server, format_url
from rehear.models.serving.name_reloading import ReloadingPipeline
from support.cli_process import wait_until
from support.stubs import make_stub_pipeline

MODEL_DIRECTORY = Path(__file__).parent.parent / "data/format-1/t5-model"
JSON_HEADERS = {"Content-Type": "application/json"}
TURN = {"asr": "a train to rose pine"}


@contextmanager
def serve_api(pipeline, token=None, max_pending=64):
    source = ReloadingPipeline(lambda _: pipeline, read_name_list, [])
    server = create_server(create_app(source, token=token, worker_count=1, max_pending=max_pending))
    with bind_socket("127.0.0.1", 0, token) as listener, httpx.Client(base_url=format_url(listener)) as client:
        client.timeout = 60
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline.load(MODEL_DIRECTORY)


@pytest.fixture(scope="module")
def client(pipeline):
    with serve_api(pipeline) as client:
        yield client


def post_turn(client, **fields):
    return client.post("/v1/turns", json=fields).raise_for_status().json()


def test_dialogue_across_replicas_equals_pipeline(pipeline, client):
    conversation, dialogue = pipeline.start(names=["Rosepine"]), None
    turns = [
        ("i want cheap thai food", None),
        (["in rose pine", {"text": "in roscine", "score": -2}], "which town?"),
        ({"live": ["at seven thirty p m"]}, "when?"),
        (None, "anything else?"),
    ]
    with serve_api(Pipeline.load(MODEL_DIRECTORY)) as replica:
        for index, (asr, system) in enumerate(turns):
            names = [] if dialogue else ["Rosepine"]
            response = post_turn((client, replica)[index % 2], asr=asr, system=system, names=names, dialogue=dialogue)
            dialogue = response.pop("dialogue")
            assert response == json.loads(json.dumps(asdict(conversation.hear(asr, system))))
            assert dialogue == conversation.to_json()
    assert len(json.loads(dialogue)["turns"]) == len(turns)


def test_uncommitted_turn_returns_dialogue_unchanged(pipeline, client):
    dialogue = post_turn(client, asr="i want cheap thai food")["dialogue"]
    response = post_turn(client, **TURN, names=["Rosepine"], dialogue=dialogue, commit=False)
    assert "Rosepine" in response["transcript"]
    assert response["dialogue"] == dialogue
    assert post_turn(client, **TURN, commit=False)["dialogue"] == pipeline.start().to_json()


def test_request_names_do_not_affect_other_dialogues(client):
    assert "Rosepine" in post_turn(client, **TURN, names=["Rosepine"])["transcript"]
    assert "Rosepine" not in post_turn(client, **TURN)["transcript"]


def test_names_repeated_in_every_request_are_stored_once(client):
    dialogue = None
    for _ in range(3):
        dialogue = post_turn(client, asr="yes", names=["Rosepine"], dialogue=dialogue)["dialogue"]
    assert dialogue.count("Rosepine") == 1


@pytest.mark.parametrize(
    ("body", "expected_detail"),
    [
        ("{}", "asr: Field required"),
        ('{"asr": "a", "comit": false}', "comit: unknown key"),
        ('{"asr": "a", "commit": "no"}', "commit"),
        ('{"asr": "a", "names": "Rosepine"}', "names"),
        ('{"asr": "a", "names": [{"a": 1}]}', "name"),
        ('{"asr": "a", "names": [{"name": "a", "aliases": ["\\ud800"]}]}', "aliases"),
        ('{"asr": "a", "dialogue": ""}', "saved dialogue"),
        ('{"asr": "a", "dialogue": "[]"}', "saved dialogue"),
        ('{"asr": {"status": "ok"}}', "status"),
        ('{"asr": NaN}', "hypotheses"),
        ('{"asr": [{"text": "a", "score": NaN}]}', "finite"),
        ('{"asr": "\\ud800"}', "asr"),
        ('{"asr": {"\\ud800": "a"}}', "asr"),
        ('{"asr": "a", "\\ud800": 1}', "unicode"),
        ('{"asr": ' + "[" * 500 + "]" * 500 + "}", "asr"),
        ('{"asr"', "JSON"),
    ],
    ids=lambda value: value[:40],
)
def test_invalid_request_gets_422_with_cause(client, body, expected_detail):
    response = client.post("/v1/turns", content=body, headers=JSON_HEADERS)
    assert response.status_code == 422
    assert expected_detail in response.json()["detail"]


@pytest.mark.parametrize("key", ["format_version", "state", "turns", "names"])
@pytest.mark.parametrize(
    "value", [None, 1, "ab", [1], [None], [["\ud800pine"]], [{"asr": 1e999}], [{}], {"a": None}, {"a": "\ud800"}]
)
def test_modified_dialogue_causes_no_server_error(pipeline, client, key, value):
    dialogue = json.dumps(json.loads(pipeline.start().to_json()) | {key: value})
    assert client.post("/v1/turns", json={"asr": "to pine", "dialogue": dialogue}).status_code in (200, 422)


def test_form_content_type_error_names_expected_header(client):
    response = client.post("/v1/turns", data=TURN)
    assert response.status_code == 422
    assert "Content-Type: application/json" in response.json()["detail"]


@pytest.mark.parametrize("is_chunked", [False, True])
def test_oversized_body_gets_413(client, is_chunked):
    body = json.dumps({"asr": ["a" * 1000] * (MAX_REQUEST_BYTES // 1000)}).encode()
    response = client.post("/v1/turns", content=iter([body]) if is_chunked else body, headers=JSON_HEADERS)
    assert response.status_code == 413
    assert response.json()["detail"]


def test_oversized_string_gets_413(client):
    response = client.post("/v1/turns", json={"asr": "a" * 100_001})
    assert response.status_code == 413
    assert "100,000 characters" in response.json()["detail"]


def test_turn_that_would_make_dialogue_oversized_gets_413():
    with serve_api(make_stub_pipeline()) as client:
        turn, dialogue = {"asr": "yes", "system": "a" * 100_000}, None
        while (response := client.post("/v1/turns", json=turn | {"dialogue": dialogue})).is_success:
            dialogue = response.json()["dialogue"]
        assert response.status_code == 413
        assert post_turn(client, asr="no", dialogue=dialogue)["transcript"] == "no"


def make_blocking_pipeline(is_released, texts):
    def correct_turns(dialogues, search):
        texts.append(text := dialogues[0][-1].one_best)
        assert text != "block" or is_released.wait(60)
        return [Correction(Turn(user=text), 0.0)]

    pipeline = make_stub_pipeline()
    pipeline.processor.models = replace(pipeline.processor.models, corrector=correct_turns)
    return pipeline


def wait_until_pending(client, count):
    wait_until(lambda: f"rehear_pending_turns {count}.0" in client.get("/metrics").text)


def test_full_queue_gets_503_while_accepted_turns_complete():
    is_released = Event()
    with serve_api(make_blocking_pipeline(is_released, []), max_pending=2) as client, ThreadPoolExecutor() as executor:
        futures = [executor.submit(post_turn, client, asr="block") for _ in range(2)]
        wait_until_pending(client, 2)
        rejection, health = client.post("/v1/turns", json=TURN), client.get("/health")
        is_released.set()
        assert (rejection.status_code, rejection.headers["Retry-After"], health.status_code) == (503, "1", 200)
        assert [future.result()["transcript"] for future in futures] == ["block"] * 2
        assert post_turn(client, asr="yes")["transcript"] == "yes"


def test_queued_turn_is_skipped_after_client_disconnects():
    is_released, texts = Event(), []
    with serve_api(make_blocking_pipeline(is_released, texts)) as client, ThreadPoolExecutor() as executor:
        executor.submit(post_turn, client, asr="block")
        wait_until_pending(client, 1)
        with pytest.raises(httpx.ReadTimeout):
            client.post("/v1/turns", json={"asr": "cancelled"}, timeout=httpx.Timeout(60, read=0.1))
        wait_until_pending(client, 2)
        is_released.set()
        wait_until_pending(client, 0)
    assert texts[-1] == "block"


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://example.org"}, {"Origin": "null"}, {"Host": "example.org"}, {"Sec-Fetch-Site": "cross-site"}],
)
@pytest.mark.parametrize(("method", "path"), [("POST", "/v1/turns"), ("OPTIONS", "/v1/turns"), ("GET", "/metrics")])
def test_request_from_other_origin_gets_403(client, headers, method, path):
    response = client.request(method, path, json=TURN, headers=headers)
    assert response.status_code == 403
    assert "access-control-allow-origin" not in response.headers


def test_token_is_required_except_for_health():
    with serve_api(make_stub_pipeline(), token="secret") as client:
        for headers in ({}, {"Authorization": "Bearer other"}, {"Authorization": b"Bearer \xff"}):
            assert client.post("/v1/turns", json=TURN, headers=headers).status_code == 401
            assert client.get("/metrics", headers=headers).status_code == 401
        assert client.get("/health").json()["status"] == "ok"
        client.headers.update({"Authorization": "Bearer secret", "Host": "rehear.internal"})
        assert post_turn(client, **TURN)["transcript"] == TURN["asr"]
        assert client.post("/v1/turns", json=TURN, headers={"Origin": "https://example.org"}).status_code == 403


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_non_loopback_host_without_token_is_rejected_before_binding(host, monkeypatch):
    monkeypatch.delattr(socket, "create_server")
    with pytest.raises(RehearError, match="REHEAR_API_TOKEN"):
        bind_socket(host, 0, None)


def test_metrics_count_responses_and_contain_no_request_text(pipeline):
    with serve_api(pipeline) as client:
        post_turn(client, asr={"rosewood": "a train to rose pine"}, names=["Rosepine"])
        client.post("/v1/turns?q=rose", json={"rose": 1})
        client.get("/rose")
        metrics = client.get("/metrics").text
    assert "rose" not in metrics.lower()
    assert 'rehear_responses_total{path="/v1/turns",status="200"} 1.0' in metrics
    assert 'rehear_responses_total{path="/v1/turns",status="422"} 1.0' in metrics
    assert 'rehear_repairs_total{stage="name"} 1.0' in metrics
    assert "rehear_turn_seconds_count 1.0" in metrics


def test_schemathesis_finds_no_server_error_or_schema_violation(client):
    import schemathesis
    from hypothesis import HealthCheck, given, settings, strategies
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

    schema = schemathesis.openapi.from_url(str(client.base_url.join("/openapi.json")))
    operation, status_codes = schema["/v1/turns"]["POST"], set()

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(strategies.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode))
    def check_case(case):
        response = case.call()
        case.validate_response(response, [not_a_server_error, status_code_conformance, response_schema_conformance])
        status_codes.add(response.status_code)

    check_case()
    assert {200, 422} <= status_codes
