-- What banks and processors say happened, and what each line of it was matched to.

CREATE TABLE bank_statement (
    id          bigint PRIMARY KEY,
    account_id  bigint NOT NULL REFERENCES ledger_account,
    -- As the bank sees them: cash in the account is positive.
    opening     bigint,
    closing     bigint,
    net         bigint NOT NULL,
    sequence    bigint,
    page        bigint NOT NULL,
    imported_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    digest      uuid NOT NULL,  -- Of what it says, whatever the file's name or layout.
    starts_on   date,
    ends_on     date,
    entries     integer NOT NULL,
    reference   text COLLATE "C" NOT NULL,  -- The bank's id for it.
    format      text NOT NULL,
    file_name   text,
    actor       text NOT NULL,
    UNIQUE (account_id, digest)
);

CREATE INDEX bank_statement_reference ON bank_statement (account_id, reference);

-- An entry of a statement, a part of one, or a row of a processor's report.
CREATE TABLE external_line (
    id           bigint PRIMARY KEY,
    statement_id bigint REFERENCES bank_statement,
    amount       bigint NOT NULL,  -- Positive is in the programme's favour.
    entry_amount bigint,           -- On the first line of an entry: the amount of the whole entry.
    interchange  bigint,           -- Of a row. As in the report, positive is owed by the programme.
    fees         bigint,
    day          date NOT NULL,
    account      text COLLATE "C" NOT NULL,  -- The name of the bank's or the processor's ledger account.
    currency     text NOT NULL,
    row_id       text COLLATE "C" CHECK ((row_id IS NULL) <> (statement_id IS NULL)),
    details      json NOT NULL
);

CREATE INDEX external_line_statement ON external_line (statement_id, id) WHERE statement_id IS NOT NULL;
CREATE INDEX external_line_day ON external_line (account, day);
CREATE UNIQUE INDEX external_line_row ON external_line (account, row_id) WHERE row_id IS NOT NULL;

-- What was done with a line. Lines get their first event in order of id.
CREATE TABLE line_event (
    line_id        bigint NOT NULL REFERENCES external_line,
    transaction_id bigint,  -- Null if no money had to move.
    recorded_at    timestamptz NOT NULL,
    sequence       integer NOT NULL,
    status         text NOT NULL CHECK (status IN ('open', 'matched', 'assigned', 'written_off')),
    target         text,
    actor          text NOT NULL,
    reason         text,
    -- Two writers that start from the same state cannot both commit.
    PRIMARY KEY (line_id, sequence)
);

-- An index of the lines that have ever been in suspense.
CREATE TABLE suspense_item (
    line_id bigint PRIMARY KEY REFERENCES external_line,
    retried boolean NOT NULL,  -- False once an operator has undone a match, which must not come back.
    status  text NOT NULL,
    reason  text NOT NULL      -- Why it did not match, the last time that it was tried.
);

CREATE INDEX suspense_item_open ON suspense_item (line_id) WHERE status = 'open';

-- An index of what lines stand matched to, so that nothing is matched twice.
CREATE TABLE claim (
    line_id bigint NOT NULL,
    paid    bigint,  -- What it paid of a processor's day.
    -- A ledger transaction's id, or a day's reference and the number of its payment: STRIPE-20240701-EUR/1.
    target  text COLLATE "C" PRIMARY KEY
);

CREATE INDEX claim_line ON claim (line_id);

-- Where the report starts to look for a bank account's transactions that no statement has shown.
CREATE TABLE report_start (
    account_id bigint PRIMARY KEY,
    from_id    bigint NOT NULL
);

-- A processor's own sum for a day, or for one network on that day.
CREATE TABLE report_total (
    gross       bigint NOT NULL,
    interchange bigint NOT NULL,
    fees        bigint NOT NULL,
    day         date NOT NULL,
    account     text COLLATE "C" NOT NULL,
    row_id      text COLLATE "C" NOT NULL,
    PRIMARY KEY (account, row_id)
);

CREATE INDEX report_total_day ON report_total (account, day);

-- What a processor's reports come to for one day. Each import that adds to the day adds a version.
CREATE TABLE processor_day (
    gross       bigint NOT NULL,
    interchange bigint NOT NULL,
    fees        bigint NOT NULL,
    rows_gross  bigint,  -- If there are rows. It differs from `gross` if they disagree with the total.
    day         date NOT NULL,
    version     integer NOT NULL,
    account     text COLLATE "C" NOT NULL,
    reference   text COLLATE "C" NOT NULL,  -- To quote on the payment: STRIPE-20240701-EUR.
    PRIMARY KEY (reference, version)
);

-- A day that is revised after it was paid has the difference outstanding.
CREATE VIEW latest_processor_day AS
SELECT d.*, p.paid, d.gross + d.interchange + d.fees - p.paid AS outstanding, p.last_payment
FROM (SELECT DISTINCT ON (reference) * FROM processor_day ORDER BY reference DESC, version DESC) d, LATERAL (
    SELECT coalesce(sum(paid), 0)::bigint AS paid,
           coalesce(max(split_part(target, '/', 2)::integer), 0) AS last_payment
    FROM claim WHERE target > d.reference || '/' AND target < d.reference || '0'
) p;

-- The versions whose interchange and fees are in the ledger.
CREATE TABLE processor_booking (
    transaction_id bigint,  -- Null if they were those of the version before.
    version        integer NOT NULL,
    reference      text COLLATE "C" NOT NULL,
    PRIMARY KEY (reference, version),
    FOREIGN KEY (reference, version) REFERENCES processor_day
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON bank_statement
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON external_line
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON line_event
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON report_total
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON processor_day
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON processor_booking
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
