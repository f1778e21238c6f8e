-- The double-entry ledger. It takes inserts only, and checks each transaction as a whole.

-- Every batch of writes takes one value, after locking, and numbers its rows from there. So ids
-- rise along each account's history, and the rows of one commit are one range.
CREATE SEQUENCE id_block INCREMENT BY 100000 START WITH 100000;

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% on % is not allowed: the ledger is append-only', TG_OP, TG_TABLE_NAME
        USING ERRCODE = 'insufficient_privilege';
END $$;

CREATE TABLE ledger_account (
    id           bigint PRIMARY KEY,
    credit_limit bigint NOT NULL CHECK (credit_limit >= 0),
    created_at   timestamptz NOT NULL,
    -- A customer's account is locked and checked for funds. The programme's own accounts are not.
    customer     boolean NOT NULL CHECK (customer = (name !~ '^(bank|merchant|processor|system):')),
    name         text COLLATE "C" NOT NULL UNIQUE,
    currency     text COLLATE "C" NOT NULL CHECK (currency ~ '^[A-Z]{3}$'),
    status       text NOT NULL CHECK (status IN ('active', 'frozen', 'closed')),
    -- The account, merchant or bank account as the API shows it. Null for system accounts.
    profile      json,
    -- If the customer was imported: its opening balance includes all that occurred before this.
    as_of        timestamptz
) WITH (fillfactor = 90);

CREATE INDEX ledger_account_programme ON ledger_account (id) WHERE NOT customer;

CREATE TRIGGER permanent BEFORE UPDATE OF id, name, currency, customer, created_at OR DELETE OR TRUNCATE
    ON ledger_account FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

CREATE TABLE ledger_transaction (
    id            bigint PRIMARY KEY,
    occurred_at   timestamptz NOT NULL,  -- When the money moved in the world.
    recorded_at   timestamptz NOT NULL,  -- When the ledger learned of it.
    reverses_id   bigint,
    linked_id     bigint,                -- The other half of a currency exchange.
    legs          smallint NOT NULL,
    type          text NOT NULL,
    actor         text NOT NULL,
    rate          text,
    external_ref  text COLLATE "C",
    end_to_end_id text COLLATE "C",
    uetr          text COLLATE "C",
    metadata      json
);

CREATE UNIQUE INDEX ledger_transaction_reversed_once ON ledger_transaction (reverses_id)
    WHERE reverses_id IS NOT NULL;
CREATE INDEX ledger_transaction_external_ref ON ledger_transaction (external_ref, id)
    WHERE external_ref IS NOT NULL;
CREATE INDEX ledger_transaction_end_to_end_id ON ledger_transaction (end_to_end_id, id)
    WHERE end_to_end_id IS NOT NULL;
CREATE INDEX ledger_transaction_uetr ON ledger_transaction (uetr, id) WHERE uetr IS NOT NULL;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_transaction
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

CREATE TABLE ledger_entry (
    transaction_id  bigint NOT NULL,
    account_id      bigint NOT NULL,
    amount          bigint NOT NULL,  -- Minor units. Positive raises the account's balance.
    -- Customers only: 1, 2, 3… for the account's transactions, and, on its last leg in each, its
    -- balances afterwards.
    sequence        bigint,
    available_after bigint,
    held_after      bigint,
    leg             smallint NOT NULL,
    held            boolean NOT NULL,  -- Whether the entry is on the held balance or the available one.
    currency        text COLLATE "C" NOT NULL,
    PRIMARY KEY (transaction_id, leg)
);

-- Two writers that start from the same balance cannot both commit.
CREATE UNIQUE INDEX ledger_entry_running_total ON ledger_entry (account_id, sequence)
    WHERE available_after IS NOT NULL;
CREATE INDEX ledger_entry_programme ON ledger_entry (account_id, transaction_id) WHERE sequence IS NULL;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_entry
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- A transaction and its entries must arrive in one statement. These two triggers check the whole
-- statement at once, and stand in for foreign keys, which cost a query per row: the rows referred
-- to can never be deleted, so it is enough that they exist now.

CREATE FUNCTION check_transactions() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    bad bigint;
BEGIN
    SELECT t.id INTO bad FROM added t
    WHERE (SELECT true FROM ledger_entry e WHERE e.transaction_id = t.id AND e.leg = 1) IS NULL
       OR t.reverses_id IS NOT NULL
          AND (SELECT true FROM ledger_transaction r WHERE r.id = t.reverses_id) IS NULL
       OR t.linked_id IS NOT NULL
          AND (SELECT l.linked_id FROM ledger_transaction l WHERE l.id = t.linked_id) IS DISTINCT FROM t.id;
    IF FOUND THEN
        RAISE EXCEPTION 'transaction % has no entries, or refers to a missing transaction', bad
            USING ERRCODE = 'check_violation';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER whole AFTER INSERT ON ledger_transaction REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION check_transactions();

CREATE FUNCTION check_entries() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    bad record;
BEGIN
    SELECT * INTO bad FROM (
        SELECT e.transaction_id, CASE
            -- Exactly legs 1 to n, so nothing can be added to a transaction that has committed.
            WHEN min(e.leg) <> 1 OR max(e.leg) <> count(*) OR count(*) IS DISTINCT FROM
                (SELECT t.legs FROM ledger_transaction t WHERE t.id = e.transaction_id)
                THEN 'must be inserted together with all of its legs'
            WHEN bool_or(e.amount = 0) THEN 'has a zero entry'
            WHEN min(e.currency) <> max(e.currency) THEN 'mixes currencies'
            WHEN sum(e.amount) <> 0 THEN 'does not sum to zero'
            WHEN bool_or((
                SELECT a.currency = e.currency AND a.customer = (e.sequence IS NOT NULL)
                FROM ledger_account a WHERE a.id = e.account_id
            ) IS NOT TRUE) THEN 'has an entry that does not fit its account, or its account''s currency'
        END AS fault
        FROM added e GROUP BY e.transaction_id
    ) checked WHERE fault IS NOT NULL;
    IF FOUND THEN
        RAISE EXCEPTION 'transaction % %', bad.transaction_id, bad.fault USING ERRCODE = 'check_violation';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER balanced AFTER INSERT ON ledger_entry REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION check_entries();

-- Each state that an account, card, merchant or bank account has had.
CREATE TABLE profile_change (
    id          bigint NOT NULL,
    recorded_at timestamptz NOT NULL,
    kind        text COLLATE "C" NOT NULL,
    subject     text COLLATE "C" NOT NULL,
    actor       text NOT NULL,
    profile     json NOT NULL,
    PRIMARY KEY (kind, subject, id)
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON profile_change
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
