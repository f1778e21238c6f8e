"""Private PostgreSQL and Redis servers for development, demos, tests and benchmarks."""

from holds.db.private.errors import SetupError
from holds.db.private.postgres_server import postgres
from holds.db.private.process import free_port
from holds.db.private.programs import find_postgres, find_redis
from holds.db.private.redis_server import redis
from holds.db.private.standby import standby

__all__ = ["SetupError", "find_postgres", "find_redis", "free_port", "postgres", "redis", "standby"]
