-- The feed gives committed records one gapless order, and seals it. A record is a ledger
-- transaction, a reservation row, or both under one id.

-- The queue turns over all the time. Shrinking its file would lock writers out.
ALTER TABLE feed_queue SET (
    vacuum_truncate = false, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000
);

-- The records of a commit take the positions from `position` on, in order of id.
CREATE TABLE feed_commit (
    position     bigint PRIMARY KEY,
    first_id     bigint NOT NULL UNIQUE,
    records      integer NOT NULL CHECK (records > 0),
    -- The first four bytes of each record's leaf hash. They prove nothing, but say which one changed.
    fingerprints bytea NOT NULL
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON feed_commit
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- The runs of ids that have the positions from `low` up to, but not including, `high`.
CREATE FUNCTION feed_spans(low bigint, high bigint)
RETURNS TABLE ("position" bigint, first_id bigint, records integer) LANGUAGE sql STABLE AS $$
    SELECT greatest(c.position, low), c.first_id + greatest(low - c.position, 0),
           (least(c.position + c.records, high) - greatest(c.position, low))::integer
    FROM feed_commit c
    WHERE c.position >= coalesce((SELECT max(b.position) FROM feed_commit b WHERE b.position <= low), 0)
      AND c.position < high AND c.position + c.records > low AND low < high
    ORDER BY c.position
$$;

-- A record's position, or null until it is sealed.
CREATE FUNCTION feed_position(record_id bigint) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN record_id < c.first_id + c.records THEN c.position + record_id - c.first_id END
    FROM feed_commit c WHERE c.first_id <= record_id ORDER BY c.first_id DESC LIMIT 1
$$;

-- The Merkle tree's complete subtrees of 2^level leaves, from level 6 up. Lower ones come from the rows.
CREATE TABLE feed_node (
    index bigint NOT NULL,
    level smallint NOT NULL,
    hash  bytea NOT NULL,
    PRIMARY KEY (level, index)
);

-- Its one row is the latest checkpoint, and what is needed to extend the tree.
CREATE TABLE feed_head (
    single     boolean PRIMARY KEY DEFAULT true CHECK (single),
    ledger     uuid NOT NULL DEFAULT gen_random_uuid(),
    size       bigint NOT NULL DEFAULT 0,
    sealed_at  timestamptz NOT NULL DEFAULT now(),
    root       bytea NOT NULL DEFAULT sha256(''),
    public_key bytea,
    signature  bytea,
    edge       bytea[] NOT NULL DEFAULT '{}'  -- The subtrees that make up the tree, smallest first.
) WITH (vacuum_truncate = false);

INSERT INTO feed_head DEFAULT VALUES;

-- Earlier checkpoints: at most one a minute, and the first by each key.
CREATE TABLE feed_checkpoint (
    size       bigint NOT NULL,
    sealed_at  timestamptz NOT NULL,
    root       bytea NOT NULL,
    public_key bytea,
    signature  bytea,
    PRIMARY KEY (size, sealed_at)
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON feed_checkpoint
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- Sums of entries. The subject is one of the programme's accounts, or all `customers:{CUR}` or
-- `merchants:{CUR}` together. Rows are never changed, but all of them can be discarded.
CREATE TABLE balance_snapshot (
    -- Of the stretch: the subject's entries in transactions with ids from `from_id` and below `upto_id`.
    from_id        bigint NOT NULL,
    upto_id        bigint NOT NULL,
    first_occurred timestamptz NOT NULL,
    first_recorded timestamptz NOT NULL,
    -- Of all its entries below `upto_id`.
    last_occurred  timestamptz NOT NULL,
    last_recorded  timestamptz NOT NULL,
    subject        text COLLATE "C" NOT NULL,
    currency       text COLLATE "C" NOT NULL,
    posted         numeric NOT NULL,
    held           numeric NOT NULL,
    by_type        json NOT NULL,
    -- Of the stretch again: each time at which something occurred, and the sums up to that time.
    times          timestamptz[] NOT NULL,
    posted_by      numeric[] NOT NULL,
    held_by        numeric[] NOT NULL,
    PRIMARY KEY (upto_id, subject)
);

-- Compression would cost more to undo than the sums cost to read.
ALTER TABLE balance_snapshot
    ALTER times SET STORAGE EXTERNAL, ALTER posted_by SET STORAGE EXTERNAL, ALTER held_by SET STORAGE EXTERNAL;

CREATE INDEX balance_snapshot_subject
    ON balance_snapshot (subject, upto_id, first_occurred, first_recorded, last_occurred, last_recorded);
CREATE INDEX balance_snapshot_line ON balance_snapshot (subject) WHERE subject NOT LIKE 'merchant:%';

CREATE TRIGGER unchanging BEFORE UPDATE ON balance_snapshot
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

CREATE TABLE webhook_endpoint (
    id                 bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at         timestamptz NOT NULL DEFAULT clock_timestamp(),
    cursor             bigint NOT NULL,  -- Each event up to here was delivered, or is in webhook_retry.
    old_secret_ends_at timestamptz,
    allow_http         boolean NOT NULL,
    status             text NOT NULL CHECK (status IN ('active', 'disabled')),
    url                text NOT NULL,
    description        text,
    event_types        text[] NOT NULL,
    secret             text NOT NULL,
    old_secret         text
);

-- A work queue: the events that an endpoint has not taken yet.
CREATE TABLE webhook_retry (
    endpoint_id bigint NOT NULL REFERENCES webhook_endpoint ON DELETE CASCADE,
    event_id    bigint NOT NULL,
    retry_at    timestamptz NOT NULL,
    attempts    integer NOT NULL,
    error       text NOT NULL,
    PRIMARY KEY (endpoint_id, event_id)
);
