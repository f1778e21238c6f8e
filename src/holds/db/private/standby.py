"""A private synchronous standby of a private PostgreSQL server."""

import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from holds.db.private.cluster import Cluster
from holds.db.private.errors import SetupError
from holds.db.private.folder import claimed
from holds.db.private.postgres_server import SETTINGS, serving
from holds.db.private.process import free_port
from holds.db.private.programs import find_postgres

_SYNCHRONOUS = """
SET synchronous_commit = local;
SELECT pg_logical_emit_message(true, 'holds', '');  -- A standby counts only once it has flushed something.
ALTER SYSTEM SET synchronous_standby_names = '*';
SELECT pg_reload_conf();
-- Not sync_state: that comes from this session's settings, which may miss the reload.
DO $$ BEGIN
    FOR attempt IN 1..6000 LOOP
        PERFORM pg_stat_clear_snapshot(), pg_sleep(0.01);
        IF EXISTS (SELECT FROM pg_stat_replication WHERE sync_priority > 0 AND state = 'streaming') THEN
            RETURN;
        END IF;
    END LOOP;
    RAISE EXCEPTION 'the standby did not catch up';
END $$;
"""


@contextmanager
def standby(folder: Path, primary_url: str, settings: Mapping[str, str] = {}) -> Iterator[str]:
    """Run a standby in `folder`/standby, and yield its URL once the primary's commits wait for it.

    They go on waiting after the block ends, until it is started again in the same folder.
    """
    home, primary = folder.absolute() / "standby", urlsplit(primary_url)
    with claimed(home) as lock:
        cluster = Cluster(find_postgres(), home / "data", home / "server.log", lock)
        if not (cluster.data / "standby.signal").exists():
            shutil.rmtree(cluster.data, ignore_errors=True)
            options = [f"-D{cluster.data}", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
            _client(cluster.programs / "pg_basebackup", primary_url, options)
            cluster.data.chmod(0o700)
        settings = {**SETTINGS, "port": str(free_port()), **settings}
        with serving(cluster, settings):
            _client(cluster.programs / "psql", primary_url, ["-X", "--set=ON_ERROR_STOP=1"], _SYNCHRONOUS)
            yield primary_url.replace(f":{primary.port}/", f":{settings['port']}/")


def _client(program: Path, url: str, options: list[str], script: str = "") -> None:
    password = urlsplit(url).password or ""  # Kept off the command line, which every user can read.
    command = [str(program), "--dbname", url.replace(f":{password}@", "@"), *options]
    done = subprocess.run(command, env={"PGPASSWORD": password}, input=script, capture_output=True, text=True)
    if done.returncode != 0:
        raise SetupError(f"{program.name} failed ({' '.join(done.stderr.split())}).")
