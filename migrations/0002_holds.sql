-- Cards, and the facts that holds are made of.

CREATE TABLE card (
    id             bigint NOT NULL UNIQUE,
    account_id     bigint NOT NULL REFERENCES ledger_account,
    token          text COLLATE "C" PRIMARY KEY,  -- The processor's id for the card, never its number.
    status         text NOT NULL CHECK (status IN ('active', 'blocked')),
    replaces       text COLLATE "C" REFERENCES card,
    controls       json,
    -- The first of the cards that replace one another. They share their spend against limits.
    family_id      bigint NOT NULL CHECK ((family_id = id) = (replaces IS NULL)),
    -- What the family's card_usage is counted in. Null while none of it has a daily or monthly limit.
    usage_zone     text,
    usage_currency text CHECK ((usage_currency IS NULL) = (usage_zone IS NULL))
);

CREATE INDEX card_account ON card (account_id, id);
CREATE INDEX card_family ON card (family_id) WHERE replaces IS NOT NULL;

CREATE TRIGGER permanent BEFORE UPDATE OF id, token, family_id OR DELETE OR TRUNCATE ON card
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- One row per fact about a hold. A hold is the set of its rows; holds.cards.facts describes the
-- columns, and holds.cards.rule says what they add up to.
CREATE TABLE reservation (
    id            bigint PRIMARY KEY,  -- If `posted`, also the id of its ledger transaction.
    account_id    bigint NOT NULL,
    amount        bigint NOT NULL,
    held          bigint NOT NULL,
    occurred_at   timestamptz NOT NULL,
    recorded_at   timestamptz NOT NULL,
    expires_at    timestamptz,
    requested     bigint,
    sequence      integer NOT NULL,
    lifetime_s    integer,
    step          integer,
    posted        boolean NOT NULL,
    forced        boolean NOT NULL,
    final         boolean NOT NULL,
    provisional   boolean NOT NULL,
    hold_id       text COLLATE "C" NOT NULL,
    kind          text NOT NULL,
    status        text NOT NULL,
    actor         text NOT NULL,
    declined      text,
    processor     text,
    card          text COLLATE "C",
    merchant_id   text COLLATE "C",
    merchant_name text,
    mcc           text,
    country       text,
    network       text,
    channel       text,
    ref           text,
    version       bigint[],
    aliases       text[],
    external_ref  text COLLATE "C",
    metadata      json,
    -- Two writers that start from the same facts cannot both commit.
    UNIQUE (hold_id, sequence)
);

CREATE INDEX reservation_account ON reservation (account_id, id) WHERE sequence = 1;
CREATE INDEX reservation_merchant ON reservation (merchant_id, id) WHERE merchant_id IS NOT NULL;
CREATE INDEX reservation_ended ON reservation (status, id) WHERE status NOT IN ('open', 'captured');

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON reservation
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

CREATE FUNCTION check_reservations() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    bad bigint;
BEGIN
    SELECT r.id INTO bad FROM added r
    WHERE r.amount < 0 OR r.held < 0 OR (r.held > 0) <> (r.status = 'open')
       OR r.posted <> ((SELECT true FROM ledger_transaction t WHERE t.id = r.id) IS NOT NULL)
       OR r.card IS NOT NULL AND (SELECT true FROM card c WHERE c.token = r.card) IS NULL
       OR CASE WHEN r.sequence = 1
              THEN (SELECT a.customer FROM ledger_account a WHERE a.id = r.account_id)
              ELSE (SELECT p.account_id = r.account_id FROM reservation p
                    WHERE p.hold_id = r.hold_id AND p.sequence = r.sequence - 1)
          END IS NOT TRUE;
    IF FOUND THEN
        RAISE EXCEPTION 'reservation % does not fit its account, card, transaction or earlier facts', bad
            USING ERRCODE = 'check_violation';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER consistent AFTER INSERT ON reservation REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION check_reservations();

-- An index of reservation.aliases: the other ids by which a hold is known.
CREATE TABLE hold_alias (
    alias   text COLLATE "C" PRIMARY KEY,
    hold_id text COLLATE "C" NOT NULL
);

-- A work queue: the holds that reserve money, and when each is next due to release some.
CREATE TABLE open_hold (
    account_id bigint NOT NULL,
    id         bigint NOT NULL,  -- The hold's first fact.
    due_at     timestamptz NOT NULL,
    PRIMARY KEY (account_id, id)
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX open_hold_due ON open_hold (due_at);

-- A work queue: merchants just registered, whose earlier captures are still owed to the network.
CREATE TABLE new_merchant (
    merchant_id text COLLATE "C" PRIMARY KEY,
    created_at  timestamptz NOT NULL
);

-- What a forced command did that an ordinary one could not.
CREATE TABLE exception (
    id          bigint PRIMARY KEY,
    record_id   bigint NOT NULL,  -- The reservation row or ledger transaction.
    account_id  bigint NOT NULL,
    amount      bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    hold_id     text COLLATE "C",
    reason      text NOT NULL,
    detail      text NOT NULL,
    dispute     text  -- The ground on which the capture could be disputed, if there is one.
);

CREATE INDEX exception_account ON exception (account_id, id);
CREATE INDEX exception_hold ON exception (hold_id, id) WHERE hold_id IS NOT NULL;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON exception
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- A work queue: the exceptions that have a ground for dispute, until something explains them.
CREATE TABLE disputable (
    id     bigint PRIMARY KEY,
    ground text NOT NULL
);

CREATE INDEX disputable_unmatched ON disputable (id) WHERE ground = 'no_authorization';

-- A work queue: accounts that may be past their credit limit, until they are seen not to be. Each cause
-- adds a row of its own, so that whoever removes the old rows cannot remove one that is just committing.
CREATE TABLE overdraft (
    account_id bigint NOT NULL
);

CREATE INDEX overdraft_account ON overdraft (account_id);

CREATE FUNCTION queue_exceptions() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO disputable SELECT id, dispute FROM added WHERE dispute IS NOT NULL;
    INSERT INTO overdraft SELECT DISTINCT account_id FROM added WHERE reason = 'insufficient_funds';
    RETURN NULL;
END $$;

CREATE TRIGGER queued AFTER INSERT ON exception REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION queue_exceptions();

CREATE FUNCTION queue_overdraft() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO overdraft VALUES (NEW.id);
    RETURN NULL;
END $$;

CREATE TRIGGER limit_lowered AFTER UPDATE OF credit_limit ON ledger_account
    FOR EACH ROW WHEN (NEW.credit_limit < OLD.credit_limit) EXECUTE FUNCTION queue_overdraft();

-- Processors' messages that were acknowledged and could not be applied at once.
CREATE TABLE inbox (
    id          bigint PRIMARY KEY,
    received_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    retry_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    closed_at   timestamptz,
    attempts    integer NOT NULL DEFAULT 0,
    live        boolean,           -- Whether the processor marked it as live or as a test, if it did.
    status      text NOT NULL DEFAULT 'waiting' CHECK (status IN ('waiting', 'applied', 'dismissed')),
    processor   text NOT NULL,
    message_id  text COLLATE "C" NOT NULL,
    kind        text NOT NULL,
    reason      text NOT NULL,
    detail      text NOT NULL,
    waits_for   text COLLATE "C",  -- The card, account, hold or alias whose arrival would let it through.
    body        json NOT NULL,     -- In the processor's own format, cut down to the fields that are read.
    -- What an operator says that it belongs to.
    assigned_kind text CHECK (assigned_kind IN ('card', 'account', 'hold')),
    assigned_to   text CHECK ((assigned_to IS NULL) = (assigned_kind IS NULL)),
    UNIQUE (processor, message_id)
);

CREATE INDEX inbox_waiting ON inbox (id) WHERE status = 'waiting';
