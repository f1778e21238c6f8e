#!/bin/sh
# Sets up a new primary for docker-compose.yml. PostgreSQL's image runs it once, and then restarts the server.
set -eu

psql --no-psqlrc --set=ON_ERROR_STOP=1 --username=postgres --dbname=postgres <<'END'
\getenv owner_password OWNER_PASSWORD
\getenv database_password DATABASE_PASSWORD
\getenv replication_password REPLICATION_PASSWORD
CREATE ROLE holds_service NOLOGIN;
CREATE ROLE holds_owner LOGIN PASSWORD :'owner_password' IN ROLE holds_service;
CREATE ROLE holds LOGIN PASSWORD :'database_password' IN ROLE holds_service;
CREATE ROLE replicator LOGIN REPLICATION PASSWORD :'replication_password';
CREATE DATABASE holds OWNER holds_owner;
SELECT pg_create_physical_replication_slot('standby');

ALTER SYSTEM SET max_connections = 200;
ALTER SYSTEM SET shared_buffers = '512MB';
ALTER SYSTEM SET max_wal_size = '4GB';
ALTER SYSTEM SET max_slot_wal_keep_size = '16GB';
ALTER SYSTEM SET checkpoint_timeout = '15min';
ALTER SYSTEM SET random_page_cost = 1.1;
ALTER SYSTEM SET synchronous_standby_names = 'standby';
END

echo "host replication replicator samenet scram-sha-256" >>"$PGDATA/pg_hba.conf"
