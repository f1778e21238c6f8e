import pytest

from tests.processors.support import CREDENTIALS
from tests.support import serving


@pytest.fixture(scope="package")
def service(cluster, tmp_path_factory):
    with cluster.new_ledger() as url, serving(url, tmp_path_factory.mktemp("fuzz"), **CREDENTIALS) as api:
        yield api
