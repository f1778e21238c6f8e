# Patroni in strict synchronous mode: no commit succeeds unless a standby has it, and only that standby can be
# promoted. Run three members, so that a new primary has a standby at once and can take writes.
#
# All members share this file. Each gets the rest from its environment:
#
#   PATRONI_NAME                        PATRONI_POSTGRESQL_DATA_DIR           PATRONI_SUPERUSER_PASSWORD
#   PATRONI_ETCD3_HOSTS                 PATRONI_POSTGRESQL_BIN_DIR            PATRONI_REPLICATION_PASSWORD
#   PATRONI_RESTAPI_LISTEN              PATRONI_POSTGRESQL_LISTEN             PATRONI_RESTAPI_USERNAME
#   PATRONI_RESTAPI_CONNECT_ADDRESS     PATRONI_POSTGRESQL_CONNECT_ADDRESS    PATRONI_RESTAPI_PASSWORD

scope: holds

bootstrap:
  dcs:
    synchronous_mode: true
    synchronous_mode_strict: true
    # A lost primary is replaced once its lease runs out. Keep loop_wait + 2 × retry_timeout within ttl.
    # Patroni 3.0 takes this ttl as it is; 3.2.2 raises it to 20, and failover then takes that much longer.
    ttl: 8
    loop_wait: 1
    retry_timeout: 3
    # When only PostgreSQL crashes, fail over at once instead of waiting for its recovery.
    primary_start_timeout: 0
    # Losing etcd does not demote a primary that can still reach every member.
    failsafe_mode: true
    postgresql:
      use_pg_rewind: true
      # A new primary has no slots at first, and its standby would wait for one. wal_keep_size does their job.
      use_slots: false
      parameters:
        synchronous_commit: "on"
        password_encryption: scram-sha-256
        max_connections: 200
        max_wal_size: 4GB
        checkpoint_timeout: 15min
        random_page_cost: 1.1
        wal_keep_size: 16GB
        # A silent standby stops every commit until it is dropped and the other takes its place.
        wal_sender_timeout: 5s
        wal_receiver_timeout: 5s
        wal_retrieve_retry_interval: 1s
  initdb:
    - encoding: UTF8
    - locale: C
    - data-checksums

postgresql:
  authentication:
    superuser:
      username: postgres
    replication:
      username: replicator
  basebackup:
    checkpoint: fast
  # Narrow these to your own hosts, and make them hostssl once the members have certificates.
  pg_hba:
    - host all all samenet scram-sha-256
    - host replication replicator samenet scram-sha-256
