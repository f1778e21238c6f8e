-- Spend limits, top-ups, and what operators do with the inbox.

-- Running totals of the cards that have a daily or monthly limit: one row per commit that changes them.
CREATE TABLE card_usage (
    family_id bigint NOT NULL,
    sequence  bigint NOT NULL,
    daily     bigint NOT NULL,  -- Used on `day`,
    monthly   bigint NOT NULL,  -- and in its month.
    day       date NOT NULL,    -- In the card's usage_zone.
    -- Two writers that start from the same totals cannot both commit.
    PRIMARY KEY (family_id, sequence)
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON card_usage
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- Stands in for a foreign key, which would lock the card's row on every authorisation.
CREATE FUNCTION check_card_usage() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM added u WHERE (SELECT true FROM card c WHERE c.id = u.family_id) IS NULL) THEN
        RAISE EXCEPTION 'card_usage refers to a missing card' USING ERRCODE = 'check_violation';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER consistent AFTER INSERT ON card_usage REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION check_card_usage();

-- One row per fact about a payment that tops an account up. holds.top_ups says what they add up to.
CREATE TABLE top_up (
    amount         bigint NOT NULL CHECK (amount >= 0),
    recorded_at    timestamptz NOT NULL,
    sequence       integer NOT NULL,
    payment        text COLLATE "C" NOT NULL,  -- The processor's name, and its id for the payment.
    kind           text NOT NULL,
    ref            text,                       -- Of a refund or dispute: its id.
    currency       text NOT NULL,
    account        text COLLATE "C" REFERENCES ledger_account (name),
    transaction_id bigint,                     -- What it posted, if anything.
    CHECK ((account IS NOT NULL) = (kind = 'paid')),
    -- Two writers that start from the same facts cannot both commit.
    PRIMARY KEY (payment, sequence)
);

CREATE UNIQUE INDEX top_up_paid_once ON top_up (payment) WHERE kind = 'paid';

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON top_up
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

CREATE TABLE inbox_action (
    inbox_id      bigint NOT NULL REFERENCES inbox,
    id            bigint GENERATED ALWAYS AS IDENTITY,
    recorded_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    action        text NOT NULL CHECK (action IN ('retry', 'assign', 'dismiss')),
    actor         text NOT NULL,
    reason        text,
    assigned_kind text,
    assigned_to   text,
    PRIMARY KEY (inbox_id, id)
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON inbox_action
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
