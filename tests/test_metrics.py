"""/metrics, the alert rules and the logs."""

import json
import re
import subprocess
import time
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.processors.support import Holder
from tests.support import eventually, expect, fresh, sql

ALERTS = Path(__file__).resolve().parents[1] / "deploy" / "alerts.yml"


def scrape(api):
    # A new connection each time, which any worker may take.
    response = api.get("/metrics", headers={"Connection": "close"})
    assert response.status_code == 200, response.text
    return response.text


def total(text, name, **labels):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def promtool(*arguments, **options):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def log_lines(api):
    return [json.loads(line) for line in api.log.read_text().splitlines()]


def test_metrics_need_a_key(api):
    expect(httpx.get(f"{api.url}/metrics", trust_env=False), 401, code="unauthorized")


def test_counts_are_of_all_workers_and_the_charts_of_all_nodes(serve):
    api, other = serve("--workers", "2"), serve()
    eventually(lambda: len({line["pid"] for line in log_lines(api) if "complete" in line["message"]}) == 2)
    account = api.account(3_000)
    api.headers["Connection"] = "close"
    for _ in range(40):
        api.authorize(account, 100)
    for _ in range(2):
        other.authorize(account, 100, key="twice")
    commands = [{"op": "authorize", "key": "b", "account": account, "amount": 0, "currency": "USD"}]
    expect(other.post("/v1/batch", json={"commands": commands}), 200)

    def counted():
        text = scrape(api)
        assert total(text, "holds_requests_total", operation="authorize", result="ok") == 30
        assert total(text, "holds_requests_total", result="insufficient_funds", verdict="declined") == 10
        assert total(text, "holds_request_duration_seconds_count", operation="authorize") == 40
        assert total(text, "holds_request_duration_seconds_sum", operation="authorize") > 0

    eventually(counted)
    for _ in range(5):
        counted()
    assert total(scrape(other), "holds_requests_total", operation="authorize") == 3

    stored = """
    SELECT result, sum(requests) FROM traffic WHERE operation = 'authorize' AND span_s = $1 GROUP BY 1
    """
    expected = {"ok": 31, "insufficient_funds": 11, "replayed": 1}
    eventually(lambda: all(dict(sql(api.database, stored, span)) == expected for span in (60, 3600)))


def test_a_node_that_refuses_writes_says_so(serve):
    api = serve(DURABILITY="replicated")
    refused = api.authorize("anyone", 100)
    text = scrape(api)
    assert "holds_writable 0.0" in text
    assert total(text, "holds_requests_total", result="unavailable", verdict="failed") == 1
    [line] = [line for line in log_lines(api) if line.get("request_id") == refused.headers["x-request-id"]]
    assert (line["level"], line["status"], line["code"]) == ("warning", 503, "unavailable")


def test_requests_cannot_make_up_labels(api):
    word = fresh("word")
    api.post(f"/webhooks/{word}/authorize")
    api.post(f"/webhooks/stripe/{word}")
    api.get(f"/{word}")
    api.post("/webhooks/stripe/authorize", content=b"{}")
    text = scrape(api)
    assert word not in text
    assert total(text, "holds_requests_total", source="stripe", result="unauthorized", verdict="refused") >= 1


def test_only_what_went_wrong_is_logged_and_never_a_card_number(api):
    account = api.account(100)
    time.sleep(1)  # Past the second whose share of log lines other tests may have used up.
    api.headers["X-Request-Id"] = id = fresh("trace")
    try:
        api.authorize(account, 100), api.authorize(account, 100)
        missing = api.get("/v1/cards/4242424242424242")
    finally:
        del api.headers["X-Request-Id"]
    assert missing.headers["x-request-id"] == id
    assert [line["code"] for line in log_lines(api) if line.get("request_id") == id] == ["not_found"]
    assert "4242424242424242" not in api.log.read_text()


def test_the_log_names_the_field_of_a_question_that_was_declined_as_malformed(api):
    time.sleep(1)  # Past the second whose share of log lines other tests may have used up.
    event = {"id": "evt_1", "type": "issuing_authorization.request", "data": 5}
    response = Holder(api, "stripe").post("authorize", json.dumps(event).encode())
    [line] = [line for line in log_lines(api) if line.get("request_id") == response.headers["x-request-id"]]
    assert (line["status"], line["code"]) == (200, "invalid_request")
    assert "$.data" in line["message"]


def test_prometheus_accepts_the_metrics_and_the_rules(api):
    api.account(100)
    text = scrape(api)
    promtool("check", "metrics", input=text)
    promtool("check", "rules", ALERTS)
    exposed = set(re.findall(r"^(?:# TYPE )?(holds_\w+)", text, re.MULTILINE))
    assert set(re.findall(r"holds_\w+", ALERTS.read_text())) <= exposed
    manual = (ALERTS.parents[1] / "docs" / "monitoring.md").read_text()
    assert set(re.findall(r"`(holds_\w+)", manual)) == set(re.findall(r"# TYPE (\w+)", text))
