import pytest
from holds.simulator import PAYMENTS

from tests.processors.support import CREDENTIALS
from tests.support import serving

# So that a busy machine does not turn an approval into a decline.
PATIENT = {f"{name.upper()}_LIMIT_MS": "30000" for name in PAYMENTS}


@pytest.fixture(scope="package")
def api(cluster, tmp_path_factory):
    """A service that every processor can call."""
    with (
        cluster.new_ledger() as url,
        serving(url, tmp_path_factory.mktemp("processors"), **CREDENTIALS, **PATIENT) as api,
    ):
        yield api
        verdict = api.run("verify")
        assert verdict.returncode == 0, verdict.stdout + verdict.stderr
