import pytest

from tests.processors.support import CREDENTIALS
from tests.support import serving


@pytest.fixture(scope="package")
def api(cluster, tmp_path_factory):
    """A service that every processor can call."""
    with (
        cluster.new_ledger() as url,
        serving(url, tmp_path_factory.mktemp("processors"), **CREDENTIALS) as api,
    ):
        yield api
        verdict = api.run("verify")
        assert verdict.returncode == 0, verdict.stdout + verdict.stderr
