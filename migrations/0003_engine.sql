-- Idempotency, the feed's queue, and what the engine reads for each batch.

-- One row per idempotency key, committed with the money. The reply is rebuilt from the record.
CREATE TABLE decision (
    key         uuid PRIMARY KEY,  -- A 128-bit digest of the operation and the caller's key.
    fingerprint bigint NOT NULL,   -- A 64-bit digest of the request.
    record_id   bigint,            -- The reservation row or ledger transaction that it made, or else
    refusal     text,              -- why it made none.
    detail      text
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON decision
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

-- One row per commit: it made the records with ids first_id to first_id + records - 1.
CREATE TABLE feed_queue (
    first_id bigint PRIMARY KEY,
    records  integer NOT NULL
);

-- Takes a block of ids. The advisory lock tells readers that ids above its key may still commit.
CREATE FUNCTION take_id_block() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(coalesce(pg_sequence_last_value('id_block'), 0));
    RETURN nextval('id_block');
END $$;

CREATE TYPE engine_account AS (
    id bigint, name text, currency text, status text, credit_limit bigint,
    sequence bigint, available bigint, held bigint, as_of timestamptz
);
CREATE TYPE engine_payment AS (hold_id text, payee text, amount bigint);

-- Locks the accounts that a batch names, directly or through a card or a hold, and then reads its
-- state. Each statement takes a new snapshot, so the reads see what the last lock holder wrote.
-- Accounts that someone else has locked come back in `busy`.
CREATE FUNCTION engine_load(
    keys uuid[], locking text[], reading text[], tokens text[], hold_ids text[], hold_aliases text[],
    OUT now timestamptz, OUT first_id bigint, OUT busy bigint[], OUT accounts engine_account[],
    OUT cards card[], OUT facts reservation[], OUT aliases hold_alias[], OUT payments engine_payment[],
    OUT decisions decision[]
) LANGUAGE plpgsql AS $$
DECLARE
    owners bigint[] := '{}';
    others bigint[] := '{}';
    locked bigint[];
BEGIN
    aliases := '{}'; cards := '{}'; facts := '{}'; payments := '{}';

    IF locking <> '{}' THEN
        owners := ARRAY(SELECT id FROM ledger_account WHERE name = ANY (locking));
    END IF;
    IF hold_aliases <> '{}' THEN
        hold_ids := hold_ids || ARRAY(SELECT hold_id FROM hold_alias WHERE alias = ANY (hold_aliases));
    END IF;
    IF hold_ids <> '{}' THEN
        others := ARRAY(SELECT account_id FROM reservation WHERE hold_id = ANY (hold_ids));
    END IF;
    locked := ARRAY(
        SELECT id FROM ledger_account
        WHERE id = ANY (owners || others || ARRAY(SELECT account_id FROM card WHERE token = ANY (tokens)))
        FOR NO KEY UPDATE SKIP LOCKED
    );

    -- A card may have moved, or a hold appeared, before the locks were taken: find the owners again.
    IF hold_aliases <> '{}' THEN
        aliases := ARRAY(SELECT a FROM hold_alias a WHERE a.alias = ANY (hold_aliases));
        hold_ids := hold_ids || ARRAY(SELECT hold_id FROM unnest(aliases));
    END IF;
    IF hold_ids <> '{}' THEN
        facts := ARRAY(SELECT r FROM reservation r WHERE r.hold_id = ANY (hold_ids) ORDER BY r.hold_id, r.sequence);
    END IF;
    IF tokens <> '{}' THEN
        cards := ARRAY(SELECT c FROM card c WHERE c.token = ANY (tokens));
        owners := owners || ARRAY(SELECT account_id FROM unnest(cards));
    END IF;
    IF cardinality(facts) > 0 THEN
        SELECT owners || array_agg(f.account_id),
               reading || array_agg('merchant:' || f.merchant_id) FILTER (WHERE f.merchant_id IS NOT NULL),
               array_agg(f.card) FILTER (WHERE f.card IS NOT NULL)
        INTO owners, reading, tokens FROM unnest(facts) f;
        cards := cards || ARRAY(SELECT c FROM card c WHERE c.token = ANY (tokens));
        payments := ARRAY(
            SELECT (f.hold_id, (SELECT name FROM ledger_account WHERE id = e.account_id), e.amount)::engine_payment
            FROM unnest(facts) f, LATERAL (SELECT * FROM ledger_entry WHERE transaction_id = f.id OFFSET 0) e
            WHERE f.posted AND f.kind <> 'authorize' AND e.account_id <> f.account_id
        );
        reading := reading || ARRAY(SELECT payee FROM unnest(payments));
    END IF;
    others := '{}';
    IF reading <> '{}' THEN
        others := ARRAY(SELECT id FROM ledger_account WHERE name = ANY (reading));
    END IF;

    busy := CASE WHEN locked @> owners THEN '{}' ELSE ARRAY(SELECT unnest(owners) EXCEPT SELECT unnest(locked)) END;
    accounts := ARRAY(
        SELECT (a.id, a.name, a.currency, a.status, a.credit_limit, coalesce(e.sequence, 0),
                coalesce(e.available_after, 0), coalesce(e.held_after, 0), a.as_of)::engine_account
        FROM ledger_account a
        LEFT JOIN LATERAL (
            SELECT sequence, available_after, held_after FROM ledger_entry
            WHERE account_id = a.id AND available_after IS NOT NULL ORDER BY sequence DESC LIMIT 1
        ) e ON true
        WHERE a.id = ANY (owners || others)
    );
    decisions := ARRAY(SELECT d FROM decision d WHERE d.key = ANY (keys));
    first_id := take_id_block();
    now := clock_timestamp();
END $$;
