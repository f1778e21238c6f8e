"""Real servers for the tests.

`api` calls one service that the whole run shares, so a test makes accounts of its own and asserts nothing
about totals. A test that needs a ledger to itself takes `database` (migrated and empty), with `node` for
an engine in this process or `serve` for `holds serve` in another.
"""

import signal
from contextlib import ExitStack

import pytest
from holds.db import private
from holds.node import open_node
from holds.settings import Settings

from tests.support import Api, Cluster, environment, serving

# A background job ignores these, and would pass that on to the programs that the tests send them to.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with private.postgres(tmp_path_factory.mktemp("cluster"), {"shared_buffers": "128MB"}) as url:
        yield Cluster(url)


@pytest.fixture
def database(cluster):
    """The owner's URL of a new ledger."""
    with cluster.new_ledger() as url:
        yield url


@pytest.fixture
async def node(database):
    async with open_node(Settings(environment(database))) as node:
        yield node


@pytest.fixture
def serve(database, tmp_path):
    """Starts a service on `database`. Keywords are settings, without HOLDS_."""
    with ExitStack() as stack:
        yield lambda *arguments, **settings: stack.enter_context(
            serving(database, tmp_path, *arguments, **settings)
        )


@pytest.fixture(scope="session")
def api(cluster, tmp_path_factory) -> Api:
    with cluster.new_ledger() as url, serving(url, tmp_path_factory.mktemp("service")) as api:
        yield api
        verdict = api.run("verify")
        assert verdict.returncode == 0, verdict.stdout + verdict.stderr
