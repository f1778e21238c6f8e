import pytest

from tests.back_office.support import Books
from tests.support import serving


@pytest.fixture(scope="package")
def office(cluster, tmp_path_factory):
    """A service of these tests' own, since a settlement pays every merchant that there is."""
    with cluster.new_ledger() as url, serving(url, tmp_path_factory.mktemp("office")) as api:
        yield api
        verdict = api.run("verify")
        assert verdict.returncode == 0, verdict.stdout + verdict.stderr


@pytest.fixture
def books(office):
    return Books(office)
