-- The console, and what its charts are drawn from. None of it is the record: it may be emptied at any time.

-- Requests of all nodes, by the minute and by the hour.
CREATE TABLE traffic (
    started_at timestamptz NOT NULL,
    requests   bigint NOT NULL,
    span_s     integer NOT NULL,
    bucket     smallint NOT NULL,  -- How long they took: a place in holds.metrics.meter.BOUNDS_S.
    source     text COLLATE "C" NOT NULL,
    operation  text COLLATE "C" NOT NULL,
    result     text COLLATE "C" NOT NULL,
    PRIMARY KEY (span_s, started_at, source, operation, result, bucket)
) WITH (fillfactor = 70);

-- The last value that a gauge had in each minute and hour.
CREATE TABLE reading (
    started_at timestamptz NOT NULL,
    value      double precision NOT NULL,
    span_s     integer NOT NULL,
    name       text COLLATE "C" NOT NULL,
    label      text COLLATE "C" NOT NULL,
    PRIMARY KEY (span_s, started_at, name, label)
) WITH (fillfactor = 70);

-- Who is logged in. A session has the scopes of its key, for as long as the key is not revoked.
CREATE TABLE console_session (
    began_at   timestamptz NOT NULL DEFAULT now(),
    used_at    timestamptz NOT NULL DEFAULT now(),
    digest     bytea PRIMARY KEY,  -- SHA-256 of the cookie.
    key_digest bytea NOT NULL
);

-- One row per submitted form, so that a second click finds the first one's result. Kept for a day.
CREATE TABLE console_action (
    id       uuid PRIMARY KEY,
    began_at timestamptz NOT NULL DEFAULT now(),
    actor    text NOT NULL,
    notice   text,  -- Null, like `location`, while it runs.
    location text
);

CREATE INDEX console_action_began ON console_action (began_at);

-- For finding declines. An approval is in neither index, and so pays for neither.
CREATE INDEX reservation_declined ON reservation (id) WHERE declined IS NOT NULL;
CREATE INDEX reservation_unposted_ref ON reservation (external_ref) WHERE external_ref IS NOT NULL AND NOT posted;

-- The few entries of the audit log that are not reads.
CREATE INDEX audit_log_change ON audit_log (id) WHERE action <> 'read';

-- What has left the work queues, by how it left.
CREATE INDEX inbox_closed ON inbox (status, id) WHERE status <> 'waiting';
CREATE INDEX suspense_item_closed ON suspense_item (status, line_id) WHERE status <> 'open';

-- For suggesting the payout that a suspense item may be.
CREATE INDEX payout_amount ON payout (amount);
