-- What a node asks between requests.

-- Fails if requests would, since someone has locked a table. Gives those of the queues that no longer
-- have these versions, the time, and whether a commit waits for a standby.
CREATE FUNCTION @watch(queues bigint[], versions bigint[], OUT changed bigint[], OUT now bigint, OUT is_synchronous boolean)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('lock_timeout', '2s', true);
    LOCK queue, state, message, tenant, memo, move_task, garbage, cooldown IN ROW EXCLUSIVE MODE;
    changed := ARRAY(
        SELECT id FROM unnest(queues, versions) it (id, known)
        WHERE known IS DISTINCT FROM (SELECT version FROM state WHERE queue = id ORDER BY version DESC LIMIT 1)
    );
    now := @now_or(NULL);
    is_synchronous := current_setting('synchronous_standby_names') <> ''
        AND current_setting('synchronous_commit') NOT IN ('off', 'local');
END $$;

-- A row's lock is written to the log, so its commit waits for a standby. It changes no data.
CREATE FUNCTION @try_writing() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM code WHERE prefix = '@' FOR KEY SHARE;
END $$;

CREATE FUNCTION @notify(channel text, payloads text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true), pg_notify(channel, it) FROM unnest(payloads) it;
END $$;
