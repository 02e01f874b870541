-- Starts an upgrade: waits for other nodes that are starting, and makes sure of the table `version`.

SET LOCAL lock_timeout = '60s';
SET LOCAL statement_timeout = 0;
SELECT pg_advisory_xact_lock(hashtext('sqs_broker'), 0);
DO $$
BEGIN
    -- IF NOT EXISTS would need the right to create, even with nothing to do.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'sqs_broker') THEN
        CREATE SCHEMA sqs_broker;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'sqs_broker' AND tablename = 'version') THEN
        CREATE TABLE sqs_broker.version AS SELECT 0 AS number;
        ALTER TABLE sqs_broker.version REPLICA IDENTITY FULL;
    END IF;
    IF NOT has_table_privilege('sqs_broker.version', 'UPDATE') THEN
        RAISE 'the role % may not write to it; connect as its owner', current_user;
    END IF;
END $$;
SET LOCAL search_path = sqs_broker, pg_temp;
