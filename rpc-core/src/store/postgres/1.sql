-- Version 1 of the store's schema. Never change a version once released: add another in schema.rs.

-- Payloads, and the records of keys and jobs.
CREATE TABLE sqs_rpc.objects (
    key text COLLATE "C" PRIMARY KEY,
    version uuid NOT NULL DEFAULT gen_random_uuid(),
    modified timestamptz NOT NULL DEFAULT now(),
    bytes bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);
-- Not compressed, so that a record's first line is read without the rest.
ALTER TABLE sqs_rpc.objects ALTER bytes SET STORAGE EXTERNAL;

-- How each operation of route_once has ended. A row is never updated, so the first insert decides at
-- every isolation level. Handlers' roles need no right on any other table.
CREATE TABLE sqs_rpc.results (LIKE sqs_rpc.objects INCLUDING ALL);
-- Without it, a sweep that finds few old results would read them all for each page.
CREATE INDEX ON sqs_rpc.results (modified);

-- The statement that a handler runs in its own transaction. `completion` is a key, a space and base64.
CREATE FUNCTION sqs_rpc.complete(completion text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name text := split_part(completion, ' ', 1);
    patience interval := current_setting('idle_in_transaction_session_timeout');
BEGIN
    -- A run that froze from here on would keep every later one waiting.
    IF patience = '0' OR patience > '10s' THEN
        SET LOCAL idle_in_transaction_session_timeout = '10s';
    END IF;
    PERFORM set_config('sqs_rpc.is_first_write', (pg_current_xact_id_if_assigned() IS NULL)::text, true),
        pg_advisory_xact_lock_shared(hashtext('sqs_rpc'), hashtext(name));
    INSERT INTO sqs_rpc.results (key, bytes) VALUES (name, decode(split_part(completion, ' ', 2), 'base64'));
END $$;

-- On the pool instead of the transaction, the statement would commit a result without its effect.
-- Only its commit shows that: no COMMIT statement is running then.
CREATE FUNCTION sqs_rpc.refuse_lone_completion() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_query() ~* '(^|;|\n|\*/)\s*(commit|end|set\s+constraints|prepare\s+transaction)\M' THEN
        RETURN NULL;
    END IF;
    RAISE 'sqs_rpc.complete ran outside a transaction; run it in the transaction that has the effect';
END $$;
CREATE CONSTRAINT TRIGGER lone_completion AFTER INSERT ON sqs_rpc.results INITIALLY DEFERRED FOR EACH ROW
WHEN (current_setting('sqs_rpc.is_first_write', true) = 'true')
EXECUTE FUNCTION sqs_rpc.refuse_lone_completion();
