"""The feed's own process, and what it does without the standby."""

import psutil
from holds.db import migrations, private

from tests.support import eventually, expect, serving, wait

SMALL = {"shared_buffers": "32MB"}


def feed_process(api):
    children = psutil.Process(api.process.pid).children()
    return next(
        (child for child in children if child.status() != "zombie" and "holds.jobs.feed" in child.cmdline()),
        False,
    )


def sealed_deposit(api):
    id = expect(api.do("/v1/deposits", account=api.account(), amount=1, currency="USD"), 201)["id"]
    return eventually(lambda: expect(api.get(f"/v1/transactions/{id}/proof"), 200))


def test_it_is_started_again_if_it_dies_and_ends_with_the_service(serve):
    api = serve()
    assert sealed_deposit(api)["position"] == 0
    feed_process(api).kill()
    assert sealed_deposit(api)["position"] == 1
    second = feed_process(api)
    api.process.kill()
    eventually(lambda: not second.is_running() or second.status() == "zombie")


def test_nothing_leaves_the_database_without_the_standby(tmp_path):
    with private.postgres(tmp_path, SMALL) as url, private.redis(tmp_path) as redis:
        wait(migrations.migrate(url))
        with serving(url, tmp_path, DURABILITY="", REDIS_URL=redis) as api:
            with private.standby(tmp_path, url, SMALL):
                eventually(lambda: api.get("/health").is_success)
                proof = sealed_deposit(api)
                summary = f"/v1/accounts/{proof['record']['entries'][0]['account']}/summary"
                eventually(lambda: expect(api.get(summary), 200, source="redis"))
                assert len(expect(api.get("/v1/events"), 200)["data"]) == 1
            for path in ("/v1/events", "/v1/checkpoint", f"/v1/transactions/{proof['transaction']}/proof"):
                expect(api.get(path), 503)
            assert "standby" in api.run("checkpoint").stderr
            eventually(lambda: expect(api.get(summary), 200, source="postgresql"))
