-- The textbook ledger: the usual tables, keys and indexes, and no more.

CREATE TABLE account (
    id text PRIMARY KEY,
    currency text NOT NULL
);

CREATE TABLE card (
    token text PRIMARY KEY,
    account_id text NOT NULL REFERENCES account
);

CREATE TABLE hold (
    id uuid PRIMARY KEY,
    account_id text NOT NULL REFERENCES account,
    card_token text NOT NULL REFERENCES card,
    amount bigint NOT NULL CHECK (amount >= 0),
    currency text NOT NULL,
    merchant_id text NOT NULL,
    mcc text NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE ledger_transaction (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    idempotency_key text NOT NULL UNIQUE,
    hold_id uuid REFERENCES hold,
    recorded_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE ledger_entry (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    transaction_id bigint NOT NULL REFERENCES ledger_transaction,
    account_id text NOT NULL REFERENCES account,
    balance text NOT NULL CHECK (balance IN ('available', 'held')),
    amount bigint NOT NULL
);

CREATE INDEX ledger_entry_by_account ON ledger_entry (account_id, balance) INCLUDE (amount);

INSERT INTO account VALUES ('funding', 'USD');

CREATE PROCEDURE add_cards(prefix text, cards integer, funds bigint) LANGUAGE sql AS $$
    INSERT INTO account SELECT 'account_' || prefix || n, 'USD' FROM generate_series(0, cards - 1) n;
    INSERT INTO card SELECT prefix || n, 'account_' || prefix || n FROM generate_series(0, cards - 1) n;
    WITH deposit AS (
        INSERT INTO ledger_transaction (idempotency_key)
        SELECT 'account_' || prefix || n FROM generate_series(0, cards - 1) n
        RETURNING id, idempotency_key AS account_id
    )
    INSERT INTO ledger_entry (transaction_id, account_id, balance, amount)
    SELECT id, account_id, 'available', funds FROM deposit
    UNION ALL
    SELECT id, 'funding', 'available', -funds FROM deposit;
$$;
