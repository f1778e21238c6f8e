-- API keys and the audit log.

CREATE TABLE api_key (
    name       text COLLATE "C" PRIMARY KEY,  -- Never used again, so that an actor always means one key.
    digest     bytea NOT NULL UNIQUE,         -- SHA-256. A key is 256 random bits, so a slow hash adds nothing.
    scopes     text[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON api_key
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

CREATE TABLE api_key_revocation (
    name       text COLLATE "C" PRIMARY KEY REFERENCES api_key,
    revoked_at timestamptz NOT NULL DEFAULT now()
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON api_key_revocation
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- One partition for each month in UTC, named audit_log_YYYY_MM. The service changes the log only through
-- append_audit and remove_audit_month, so it can neither backdate an entry nor remove a recent one.
CREATE TABLE audit_log (
    id          bigint NOT NULL,
    occurred_at timestamptz NOT NULL,  -- By the node's clock.
    recorded_at timestamptz NOT NULL,
    actor       text COLLATE "C",      -- Null if the caller is unknown.
    action      text COLLATE "C" NOT NULL,
    subject     text COLLATE "C",
    address     text,
    detail      json
) PARTITION BY RANGE (recorded_at);

CREATE INDEX audit_log_id ON audit_log (id);
CREATE INDEX audit_log_actor ON audit_log (actor, id);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_log
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- The months that have been copied to files.
CREATE TABLE audit_archive (
    month       date PRIMARY KEY,
    entries     bigint NOT NULL,
    sha256      text NOT NULL,
    archived_at timestamptz NOT NULL DEFAULT now()
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_archive
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

CREATE VIEW audit_month AS
SELECT to_date(right(inhrelid::regclass::text, 7), 'YYYY_MM') AS month
FROM pg_inherits WHERE inhparent = 'audit_log'::regclass;

CREATE FUNCTION add_audit_month(month date) RETURNS void LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    name text := 'audit_log_' || to_char(month, 'YYYY_MM');
BEGIN
    LOCK audit_log IN SHARE UPDATE EXCLUSIVE MODE;
    -- Attaching, unlike PARTITION OF, does not wait for readers such as pg_dump.
    EXECUTE format('CREATE TABLE %I (LIKE audit_log)', name);
    EXECUTE format('CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON %I'
                   ' FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()', name);
    EXECUTE format('ALTER TABLE audit_log ATTACH PARTITION %I FOR VALUES FROM (%L) TO (%L)',
                   name, month::timestamptz, month::timestamptz + interval '1 month');
EXCEPTION WHEN duplicate_table THEN
    NULL;  -- Another node was first.
END $$;

CREATE TYPE audit_entry AS (
    occurred_at timestamptz, actor text, action text, subject text, address text, detail json
);

CREATE FUNCTION append_audit(entries audit_entry[]) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = public, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    first_id bigint := take_id_block();
BEGIN
    IF to_regclass('audit_log_' || to_char(now(), 'YYYY_MM')) IS NULL THEN
        PERFORM add_audit_month(date_trunc('month', now())::date);
    END IF;
    INSERT INTO audit_log
    SELECT first_id + ordinality - 1, occurred_at, now(), actor, action, subject, address, detail
    FROM unnest(entries) WITH ORDINALITY;
END $$;

CREATE FUNCTION remove_audit_month(old date) RETURNS void LANGUAGE plpgsql
SECURITY DEFINER SET search_path = public, pg_temp SET timezone = 'UTC' SET lock_timeout = '200ms' AS $$
BEGIN
    IF old + interval '13 months' > now() OR NOT EXISTS (SELECT FROM audit_archive WHERE month = old) THEN
        RAISE EXCEPTION 'a month of the audit log stays until it is archived, and all of it is 12 months old'
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    EXECUTE format('DROP TABLE IF EXISTS %I', 'audit_log_' || to_char(old, 'YYYY_MM'));
END $$;
