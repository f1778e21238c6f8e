-- Paying merchants.

-- The answers to operators' requests that carried an idempotency key.
CREATE TABLE reply (
    key         uuid PRIMARY KEY,
    fingerprint bigint NOT NULL,
    status      smallint NOT NULL,
    body        bytea NOT NULL
);

-- One run of the settlement job.
CREATE TABLE settlement (
    id              bigint PRIMARY KEY DEFAULT nextval('id_block'),
    until           timestamptz NOT NULL,
    started_at      timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at     timestamptz,
    actor           text NOT NULL,
    pain_version    text,  -- If the run overrules the bank accounts' own.
    carried_forward json   -- The merchants that it did not pay, and why.
);

CREATE INDEX settlement_actor ON settlement (actor, until);

CREATE TABLE payout_file (
    id              bigint PRIMARY KEY,
    settlement_id   bigint NOT NULL REFERENCES settlement,
    bank_account_id bigint NOT NULL REFERENCES ledger_account,
    total           bigint NOT NULL,
    created_at      timestamptz NOT NULL,
    collected_at    timestamptz,  -- When it was first downloaded or written to a folder.
    payouts         integer NOT NULL,
    message_id      text COLLATE "C" NOT NULL UNIQUE,
    content         bytea NOT NULL
);

CREATE INDEX payout_file_settlement ON payout_file (settlement_id);
CREATE INDEX payout_file_waiting ON payout_file (id) WHERE collected_at IS NULL;

CREATE TABLE payout (
    id              bigint PRIMARY KEY,  -- Also the id of its ledger transaction.
    account_id      bigint NOT NULL REFERENCES ledger_account,
    settlement_id   bigint NOT NULL REFERENCES settlement,
    bank_account_id bigint NOT NULL REFERENCES ledger_account,
    amount          bigint NOT NULL CHECK (amount > 0),
    uetr            uuid NOT NULL UNIQUE,  -- Its digits are the end-to-end id.
    creditor        json NOT NULL,         -- The merchant's bank details at the time.
    -- The rest repeats its latest event.
    events          integer NOT NULL DEFAULT 0,
    file_id         bigint,
    paid_by         bigint,
    returned_by     bigint,
    rejected        boolean NOT NULL DEFAULT false,
    resumed         boolean NOT NULL DEFAULT false,
    status          text NOT NULL GENERATED ALWAYS AS (CASE
        WHEN rejected THEN 'rejected'
        WHEN returned_by IS NOT NULL THEN 'returned'
        WHEN paid_by IS NOT NULL THEN 'paid'
        WHEN file_id IS NOT NULL THEN 'exported'
        ELSE 'created'
    END) STORED
);

CREATE INDEX payout_merchant ON payout (account_id, id);
CREATE INDEX payout_settlement ON payout (settlement_id, id);
CREATE INDEX payout_in_transit ON payout (bank_account_id, file_id) WHERE paid_by IS NULL AND NOT rejected;
CREATE INDEX payout_pausing ON payout (account_id) WHERE returned_by IS NOT NULL AND NOT resumed;
CREATE INDEX payout_paid_by ON payout (paid_by) WHERE paid_by IS NOT NULL;
CREATE INDEX payout_returned_by ON payout (returned_by) WHERE returned_by IS NOT NULL;

-- What happened to a payout, and its state afterwards.
CREATE TABLE payout_event (
    payout_id   bigint NOT NULL REFERENCES payout,
    file_id     bigint REFERENCES payout_file,
    paid_by     bigint,  -- The statement line that shows the debit.
    returned_by bigint,  -- The statement line that shows the money coming back.
    recorded_at timestamptz NOT NULL,
    sequence    integer NOT NULL,
    rejected    boolean NOT NULL CHECK (NOT rejected OR paid_by IS NULL AND returned_by IS NULL),
    resumed     boolean NOT NULL,
    action      text NOT NULL,
    actor       text NOT NULL,
    reason      text,
    -- Two writers that start from the same state cannot both commit.
    PRIMARY KEY (payout_id, sequence)
);

-- What one run settled for one merchant: every entry on its account with an id below `below_id` that
-- had occurred in time, and that no earlier period took. So no entry can be in two periods.
CREATE TABLE settlement_period (
    account_id       bigint NOT NULL REFERENCES ledger_account,
    settlement_id    bigint NOT NULL REFERENCES settlement,
    from_id          bigint NOT NULL,       -- Earlier periods took every entry below this.
    below_id         bigint NOT NULL,       -- Nothing below this could still commit.
    next_from_id     bigint NOT NULL,
    cutoff           timestamptz NOT NULL,  -- "In time" for card payments,
    until            timestamptz NOT NULL,  -- and for everything else.
    -- Each amount is signed by its effect on what the merchant is owed.
    brought_forward  bigint NOT NULL,
    captures         bigint NOT NULL,
    refunds          bigint NOT NULL,
    chargebacks      bigint NOT NULL,
    adjustments      bigint NOT NULL,
    returned         bigint NOT NULL,
    fees             bigint NOT NULL,
    reserve_held     bigint NOT NULL,
    reserve_released bigint NOT NULL,
    paid             bigint NOT NULL,
    carried_forward  bigint NOT NULL,
    -- The ledger transactions that it posted.
    fees_id          bigint,
    held_id          bigint,
    released_id      bigint,
    payout_id        bigint UNIQUE,
    sequence         integer NOT NULL,
    -- Two runs that start from the same period cannot both commit.
    PRIMARY KEY (account_id, sequence),
    CHECK (carried_forward = brought_forward + captures + refunds + chargebacks + adjustments + returned
                           + fees + reserve_held + reserve_released + paid)
);

CREATE INDEX settlement_period_below ON settlement_period (account_id, below_id);

-- What a period kept back from one day's captures.
CREATE TABLE reserve (
    account_id  bigint NOT NULL,
    amount      bigint NOT NULL CHECK (amount > 0),
    release_at  timestamptz NOT NULL,
    held_by     integer NOT NULL,
    released_by integer,
    PRIMARY KEY (account_id, held_by, release_at),
    FOREIGN KEY (account_id, held_by) REFERENCES settlement_period,
    FOREIGN KEY (account_id, released_by) REFERENCES settlement_period
);

CREATE INDEX reserve_held ON reserve (account_id, release_at) WHERE released_by IS NULL;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON reply
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON payout_event
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON settlement_period
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER permanent BEFORE UPDATE OF id, account_id, amount, uetr, creditor OR DELETE OR TRUNCATE ON payout
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER permanent BEFORE UPDATE OF id, message_id, content OR DELETE OR TRUNCATE ON payout_file
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER permanent BEFORE UPDATE OF amount, release_at OR DELETE OR TRUNCATE ON reserve
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- So many basis points of an amount, rounded half to even. Split up, since the product may not fit.
CREATE FUNCTION basis_points(amount bigint, points integer) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN amount / 10000 * points
     + (amount % 10000 * points + 4999 + (amount / 10000 * points + amount % 10000 * points / 10000) % 2) / 10000;

-- The captures that a reclassification brought to a merchant from the network.
CREATE FUNCTION reclassified_captures(reclassification bigint, merchant bigint) RETURNS TABLE (amount bigint)
LANGUAGE sql STABLE AS $$
    SELECT c.amount
    FROM reservation c
    WHERE c.hold_id = (SELECT hold_id FROM reservation WHERE id = reclassification) AND c.kind = 'capture' AND (
        SELECT bool_or(starts_with((SELECT name FROM ledger_account WHERE id = e.account_id), 'system:network:'))
        FROM ledger_entry e WHERE e.transaction_id = c.id
    ) AND reclassification = (
        -- The first to move the merchant money for the id that the capture, or else its hold, names.
        SELECT x.id FROM reservation x
        WHERE x.hold_id = c.hold_id AND x.sequence > c.sequence AND x.kind = 'reclassify'
          AND (SELECT bool_or(account_id = merchant AND amount > 0) FROM ledger_entry WHERE transaction_id = x.id)
          AND coalesce(c.merchant_id, (
              SELECT a.merchant_id FROM reservation a
              WHERE a.hold_id = c.hold_id AND a.sequence < x.sequence
                AND a.kind IN ('authorize', 'increment', 'adjust', 'report', 'void')
              ORDER BY a.merchant_id IS NULL, a.kind = 'authorize' DESC, a.forced DESC, a.occurred_at DESC LIMIT 1
          )) IS NOT DISTINCT FROM CASE
              WHEN x.merchant_id IS NOT NULL THEN x.ref
              ELSE (SELECT substr(name, 10) FROM ledger_account WHERE id = merchant)
          END
        ORDER BY x.sequence LIMIT 1
    )
$$;

-- The entries that no period before number `period` took, each with its fee and reserve on the terms in
-- force when it was recorded. Those that are `due` make up the period. Settling, statements and
-- verification all read this one definition.
CREATE FUNCTION merchant_lines(
    merchant bigint, period integer, from_id bigint, below_id bigint, cutoff timestamptz, until timestamptz
) RETURNS TABLE (
    transaction_id bigint, type text, category text, occurred_at timestamptz, due boolean,
    amount bigint, fee bigint, reserve bigint, release_at timestamptz
) LANGUAGE plpgsql STABLE
-- Index look-ups only, however stale the statistics are after a busy day.
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET enable_memoize = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    terms record;
    seen_below bigint := coalesce(
        (SELECT p.below_id FROM settlement_period p WHERE p.account_id = merchant AND p.sequence = period - 1), 0
    );
BEGIN
    FOR terms IN
        SELECT * FROM (
            SELECT greatest(CASE WHEN row_number() OVER history > 1 THEN c.id END, from_id) AS first_id,
                   least(lead(c.id) OVER history, below_id) AS end_id,
                   (c.profile ->> 'fee_bps')::integer AS fee_bps,
                   (c.profile ->> 'fee_fixed')::bigint AS fee_fixed,
                   (c.profile ->> 'reserve_bps')::integer AS reserve_bps,
                   (c.profile ->> 'reserve_days')::integer * interval '24 hours' AS kept_for
            FROM profile_change c
            WHERE c.kind = 'merchant' AND c.subject = (SELECT substr(a.name, 10) FROM ledger_account a WHERE a.id = merchant)
            WINDOW history AS (ORDER BY c.id)
        ) spans WHERE spans.first_id < spans.end_id
    LOOP
        RETURN QUERY
        SELECT t.id, t.type, t.category, t.occurred_at,
               t.occurred_at < CASE WHEN t.category IN ('adjustments', 'returned') THEN until ELSE cutoff END,
               e.amount,
               CASE t.type
                   WHEN 'capture' THEN basis_points(e.amount, terms.fee_bps) + terms.fee_fixed
                   WHEN 'reclassify' THEN (
                       SELECT coalesce(sum(basis_points(c.amount, terms.fee_bps) + terms.fee_fixed), 0)::bigint
                       FROM reclassified_captures(t.id, merchant) c WHERE e.amount > 0
                   )
                   ELSE 0
               END,
               CASE t.type
                   WHEN 'capture' THEN basis_points(e.amount, terms.reserve_bps)
                   WHEN 'reclassify' THEN (
                       SELECT coalesce(sum(basis_points(c.amount, terms.reserve_bps)), 0)::bigint
                       FROM reclassified_captures(t.id, merchant) c WHERE e.amount > 0
                   )
                   ELSE 0
               END,
               t.occurred_at + terms.kept_for
        FROM ledger_entry e, LATERAL (
            SELECT x.id, x.type, x.occurred_at, CASE
                WHEN x.type IN ('capture', 'capture_reversal', 'reclassify') THEN 'captures'
                WHEN x.type IN ('refund', 'refund_reversal') THEN 'refunds'
                WHEN x.type IN ('chargeback', 'chargeback_reversal') THEN 'chargebacks'
                WHEN x.type IN ('payout_rejected', 'payout_returned') THEN 'returned'
                ELSE 'adjustments'
            END AS category
            FROM ledger_transaction x WHERE x.id = e.transaction_id
              AND x.type NOT IN ('merchant_fees', 'reserve_held', 'reserve_released', 'payout')
            OFFSET 0
        ) t
        WHERE e.account_id = merchant AND e.sequence IS NULL
          AND e.transaction_id >= terms.first_id AND e.transaction_id < terms.end_id
          AND (t.id >= seen_below OR NOT EXISTS (
              SELECT FROM settlement_period p
              WHERE p.account_id = merchant AND p.below_id > t.id AND p.sequence < period
                AND t.occurred_at < CASE WHEN t.category IN ('adjustments', 'returned') THEN p.until ELSE p.cutoff END
          ));
    END LOOP;
END $$;
