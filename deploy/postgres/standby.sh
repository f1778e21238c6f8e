#!/bin/sh
# Runs the standby of docker-compose.yml. On its first start, it copies the primary at PGHOST.
set -eu

# pg_basebackup writes this file last, so a copy that was cut short is made again.
if [ ! -e "$PGDATA/global/pg_control" ]; then
    find "$PGDATA/" -mindepth 1 -delete
    pg_basebackup --dbname="user=replicator application_name=standby" --pgdata="$PGDATA" \
        --slot=standby --write-recovery-conf --checkpoint=fast
fi
chmod 700 "$PGDATA"
exec postgres "$@"
