-- What the service may do. `holds migrate` applies this every time, because a dump that is restored
-- into a new cluster arrives without the role.

DO $$
BEGIN
    IF to_regrole('holds_service') IS NULL THEN
        CREATE ROLE holds_service NOLOGIN;
    END IF;
EXCEPTION WHEN duplicate_object OR unique_violation THEN
    NULL;  -- Another database of this cluster made it at the same moment.
END $$;

DO $$
BEGIN
    -- From PostgreSQL 16, a role's creator is its member but cannot yet switch to it.
    IF NOT pg_has_role('holds_service', CASE WHEN current_setting('server_version_num')::int >= 160000
                                             THEN 'SET' ELSE 'MEMBER' END) THEN
        GRANT holds_service TO CURRENT_USER;
    END IF;
END $$;

GRANT SELECT ON schema_migration TO holds_service;
GRANT USAGE, SELECT ON SEQUENCE id_block TO holds_service;

-- The record: inserts only.
GRANT SELECT, INSERT ON
    ledger_account, ledger_transaction, ledger_entry, profile_change, card, reservation, exception, decision
    TO holds_service;

-- Settings, whose history is in profile_change.
GRANT UPDATE (status, credit_limit, profile, as_of) ON ledger_account TO holds_service;
GRANT UPDATE (account_id, status, controls, usage_zone, usage_currency) ON card TO holds_service;

-- Work queues and indexes.
GRANT SELECT, INSERT, UPDATE, DELETE ON hold_alias, open_hold, new_merchant, feed_queue TO holds_service;
GRANT SELECT, INSERT, DELETE ON disputable, overdraft TO holds_service;
GRANT SELECT, INSERT, UPDATE ON inbox TO holds_service;

-- Spend limits, top-ups, and what operators do with the inbox.
GRANT SELECT, INSERT ON card_usage, top_up, inbox_action TO holds_service;

-- Keys and the audit log.
GRANT SELECT, INSERT ON api_key, api_key_revocation, audit_archive TO holds_service;
GRANT SELECT ON audit_log, audit_month TO holds_service;
REVOKE EXECUTE ON FUNCTION append_audit, remove_audit_month FROM PUBLIC;
GRANT EXECUTE ON FUNCTION append_audit, remove_audit_month TO holds_service;

-- The console.
GRANT SELECT, INSERT, UPDATE, DELETE ON traffic, reading, console_session, console_action TO holds_service;

-- The feed. Its snapshots and tree nodes can be made again.
GRANT SELECT, INSERT ON feed_commit, feed_checkpoint TO holds_service;
GRANT SELECT, UPDATE (size, sealed_at, root, public_key, signature, edge) ON feed_head TO holds_service;
GRANT SELECT, INSERT, UPDATE ON feed_node TO holds_service;
GRANT SELECT, INSERT, DELETE ON balance_snapshot TO holds_service;
GRANT SELECT, INSERT, UPDATE, DELETE ON webhook_endpoint, webhook_retry TO holds_service;

-- Settlement and reconciliation.
GRANT SELECT, INSERT ON
    reply, settlement, settlement_period, reserve, payout, payout_event, payout_file,
    bank_statement, external_line, line_event, report_total, processor_day, processor_booking
    TO holds_service;
GRANT SELECT ON latest_processor_day TO holds_service;
GRANT UPDATE (finished_at, carried_forward) ON settlement TO holds_service;
GRANT UPDATE (released_by) ON reserve TO holds_service;
GRANT UPDATE (events, file_id, paid_by, returned_by, rejected, resumed) ON payout TO holds_service;
GRANT UPDATE (collected_at) ON payout_file TO holds_service;
GRANT SELECT, INSERT, UPDATE, DELETE ON suspense_item, claim, report_start TO holds_service;
