"""A private ledger with everything switched on, for the benchmarks."""

import signal
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
from holds.cli.dev import own_secrets
from holds.db import private
from holds.db.private.standby import standby as start_standby
from holds.feed.keys import create_key

from loadtests.systems import Holds
from loadtests.wrk import BenchmarkError

# Not the system's temporary folder: that is often in memory, where a commit costs nothing.
SCRATCH = Path(__file__).resolve().parent.parent / ".holds"
POSITIVE = click.IntRange(min=1)


@contextmanager
def ledger(
    settings: Mapping[str, str] = {}, *, standby: bool = False, folder: Path | None = None
) -> Iterator[Holds]:
    """Migrated, and not yet served. `settings` are PostgreSQL's. Without a `folder`, nothing is kept."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the data is deleted then, too.
    SCRATCH.mkdir(exist_ok=True)
    try:
        with ExitStack() as stack:
            folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory("", "bench-", SCRATCH)))
            url = stack.enter_context(private.postgres(folder, settings))
            if standby:
                stack.enter_context(start_standby(folder, url))
            if not (key := folder.absolute() / "signing-key.pem").exists():
                create_key(key)
            holds = Holds(
                url,
                folder,
                HOLDS_REDIS_URL=stack.enter_context(private.redis(folder)) or "",
                HOLDS_SIGNING_KEY_FILE=str(key),
                HOLDS_DURABILITY="replicated" if standby else "single-node",
                HOLDS_PROCESSOR_MODE="test",
                **own_secrets(folder),
            )
            holds.run("migrate")
            yield holds
    except (BenchmarkError, private.SetupError) as error:
        raise click.ClickException(str(error)) from error
