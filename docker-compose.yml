# Two service nodes, PostgreSQL with a synchronous standby, and Redis. docs/production.md says how to start it.
# The passwords come from .env, and nothing starts without them.

x-holds: &holds
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [default, data]
  volumes: ["holds:/var/lib/holds"]
  environment: &settings
    HOLDS_DATABASE_URL: postgresql://holds:${DATABASE_PASSWORD-}@postgres:5432,standby:5432/holds
    HOLDS_REDIS_URL: redis://:${REDIS_PASSWORD-}@redis:6379/0
    HOLDS_SIGNING_KEY_FILE: /var/lib/holds/signing.key
    HOLDS_AUDIT_ARCHIVE: /var/lib/holds/audit
    # Passed on if they are set.
    HOLDS_API_KEY:
    HOLDS_PROCESSOR_MODE:
    HOLDS_SETTLE_AT:
    HOLDS_LOG_FORMAT:
    HOLDS_STRIPE_SECRET:
    HOLDS_STRIPE_VERSION:
    HOLDS_LITHIC_SECRET:
    HOLDS_LITHIC_CURRENCY:
    HOLDS_LITHIC_DISPUTE_CREDITS:
    HOLDS_MARQETA_SECRET:
    HOLDS_MARQETA_BASIC:
    HOLDS_MARQETA_PARTIAL_APPROVAL:
    HOLDS_ADYEN_SECRET:
    HOLDS_ADYEN_BASIC:
    HOLDS_PAYSTACK_SECRET:
    HOLDS_GENERIC_SECRET:

# The image has the health check.
x-node: &node
  <<: *holds
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}

x-postgres: &postgres
  image: postgres:15.7-bookworm
  restart: unless-stopped
  stop_grace_period: 1m
  shm_size: 1g
  networks: [data]
  healthcheck:
    test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
    interval: 2s
    timeout: 3s
    start_period: 10m

services:
  node-1:
    <<: *node
    ports: ["127.0.0.1:8001:8000"]

  node-2:
    <<: *node
    ports: ["127.0.0.1:8002:8000"]

  migrate:
    <<: *holds
    command: [sh, -ec, 'holds migrate; [ -e "$$HOLDS_SIGNING_KEY_FILE" ] || holds signing-key create']
    environment:
      <<: *settings
      HOLDS_DATABASE_URL: postgresql://holds_owner:${OWNER_PASSWORD-}@postgres:5432,standby:5432/holds
    healthcheck: {disable: true}
    depends_on:
      postgres: {condition: service_healthy}
      standby: {condition: service_healthy}

  postgres:
    <<: *postgres
    # The image sets a new database up only once, so a missing password has to stop it before that.
    command:
      - sh
      - -ec
      - |
        : $${OWNER_PASSWORD:?set it in .env} $${DATABASE_PASSWORD:?set it in .env}
        : $${REPLICATION_PASSWORD:?set it in .env} $${POSTGRES_PASSWORD:?set SUPERUSER_PASSWORD in .env}
        exec docker-entrypoint.sh postgres
    environment:
      POSTGRES_PASSWORD: ${SUPERUSER_PASSWORD-}
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C --data-checksums --auth-host=scram-sha-256
      OWNER_PASSWORD: ${OWNER_PASSWORD-}
      DATABASE_PASSWORD: ${DATABASE_PASSWORD-}
      REPLICATION_PASSWORD: ${REPLICATION_PASSWORD-}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/postgres/primary.sh:/docker-entrypoint-initdb.d/primary.sh:ro

  standby:
    <<: *postgres
    user: postgres
    entrypoint: [sh, /standby.sh]
    environment:
      PGHOST: postgres
      PGPASSWORD: ${REPLICATION_PASSWORD-}
    volumes:
      - standby:/var/lib/postgresql/data
      - ./deploy/postgres/standby.sh:/standby.sh:ro
    depends_on:
      postgres: {condition: service_healthy}

  redis:
    image: redis:7.2.5-bookworm
    restart: unless-stopped
    user: redis
    networks: [data]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD-}
    command:
      - sh
      - -ec
      - |
        exec redis-server - <<END
        requirepass $${REDISCLI_AUTH:?set REDIS_PASSWORD in .env}
        save ""
        maxmemory 512mb
        maxmemory-policy allkeys-lru
        END
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
      timeout: 3s

networks:
  data:
    internal: true

volumes:
  holds:
  postgres:
  standby:
