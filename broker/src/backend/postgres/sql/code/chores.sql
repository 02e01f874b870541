-- Work that no request waits for. Any node may do it, a short turn at a time.

CREATE FUNCTION @next_move_at(t move_task) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN t.paced_at + coalesce(((t.moved - t.paced_moved + 1) * 1000 + t.per_second - 1) / t.per_second, 0);

-- Moves up to 100 of the messages that a queue's running task is due to move.
CREATE FUNCTION @move_turn(queue_id bigint, at bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    t move_task;
    q state;
    it record;
    names text[];
    ids bigint[];
    rows tid[] := '{}';
    destinations bigint[] := '{}';
    destination bigint;
    is_at_end boolean := true;
BEGIN
    SELECT * INTO t FROM move_task WHERE queue = queue_id AND status = 'running';
    IF NOT FOUND OR @next_move_at(t) > @now_or(at) THEN
        RETURN;
    END IF;
    -- Destinations are locked first, as a receive that dead-letters would lock the two.
    SELECT * INTO q FROM state WHERE queue = queue_id ORDER BY version DESC LIMIT 1;
    names := ARRAY(
        SELECT coalesce(t.destination, source) FROM message
        WHERE generation = q.generation AND key >= t.from_key AND key < t.to_key ORDER BY key LIMIT 100
    );
    ids := ARRAY(SELECT id FROM queue WHERE name = ANY(names) ORDER BY id);
    PERFORM pg_advisory_xact_lock(id) FROM unnest(ids) id;
    q := @open_queue(queue_id, at);
    SELECT * INTO t FROM move_task WHERE queue = queue_id AND status = 'running';
    IF NOT FOUND THEN
        RETURN;
    END IF;
    q := @advance(q);
    -- What has expired must not be moved, and so made new.
    IF @is_behind(q) THEN
        PERFORM @save(q);
        RETURN;
    END IF;
    -- A task does not make up for the time when no node ran.
    IF at IS NULL AND @next_move_at(t) < q.now - 10000 THEN
        t.paced_at := q.now;
        t.paced_moved := t.moved;
    END IF;

    FOR it IN
        SELECT ctid, key, source, visible_at, delivered_here, row_number() OVER () AS number FROM (
            SELECT ctid, * FROM message WHERE generation = q.generation AND key >= t.from_key AND key < t.to_key
            ORDER BY key LIMIT 101
        ) next
    LOOP
        is_at_end := false;
        EXIT WHEN it.number > 100 OR @next_move_at(t) > q.now;
        -- All are the task's but those that were delayed at its start, and have not been received since.
        IF it.delivered_here OR it.visible_at <= t.started_at THEN
            SELECT id INTO destination FROM queue WHERE name = coalesce(t.destination, it.source);
            t.status := CASE
                WHEN @next_move_at(t) > t.started_at + @LONGEST_TASK THEN 'out of time'
                WHEN coalesce(t.destination, it.source) IS NULL THEN 'source unknown'
                WHEN destination IS NULL THEN 'destination gone'
                ELSE 'running' END;
            EXIT WHEN t.status <> 'running' OR destination <> ALL(ids);
            rows := rows || it.ctid;
            destinations := destinations || destination;
            t.moved := t.moved + 1;
        END IF;
        t.from_key := it.key + 1;
        is_at_end := true;
        EXIT WHEN t.moved = t.to_move;
    END LOOP;
    IF is_at_end THEN
        t.status := 'completed';
    END IF;

    -- By key, since each transfer can move the row of a FIFO group's next head.
    FOR it IN
        SELECT to_, array_agg((SELECT key FROM message WHERE ctid = ctid_) ORDER BY ordinality) AS keys
        FROM unnest(rows, destinations) WITH ORDINALITY moves (ctid_, to_) GROUP BY to_
    LOOP
        q := @transfer(q, ARRAY(
            SELECT (SELECT ctid FROM message WHERE generation = q.generation AND key = moving) FROM unnest(it.keys) moving
        ), it.to_, at);
    END LOOP;
    PERFORM @save(q);
    UPDATE move_task SET (status, moved, from_key, paced_at, paced_moved)
        = (t.status, t.moved, t.from_key, t.paced_at, t.paced_moved)
    WHERE queue = queue_id AND number = t.number;
END $$;

-- The queues with a running task, and how soon each is due to move a message.
CREATE FUNCTION @due_moves(at bigint) RETURNS TABLE (queue bigint, due_in bigint) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT t.queue, @next_move_at(t) - @now_or(at) FROM move_task t WHERE status = 'running';
END $$;

-- Starts a task for the messages that are visible or in flight now, unless one is running.
CREATE FUNCTION @start_move_task(queue_id bigint, task uuid, destination text, per_second integer, at bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    q state := @open_queue(queue_id, at);
    latest move_task;
BEGIN
    SELECT * INTO latest FROM move_task WHERE queue = queue_id ORDER BY number DESC LIMIT 1;
    IF q.queue IS NULL OR latest.status = 'running' THEN
        RETURN CASE WHEN q.queue IS NOT NULL THEN false END;
    END IF;
    q := @save(@advance(q));
    INSERT INTO move_task VALUES (
        queue_id, coalesce(latest.number, 0) + 1, task, destination, per_second, q.now,
        CASE WHEN q.visible + q.in_flight = 0 THEN 'completed' ELSE 'running' END, 0, q.visible + q.in_flight,
        q.first_key, q.next_key, q.now, 0
    );
    DELETE FROM move_task WHERE queue = queue_id AND number <= latest.number + 1 - @TASKS_KEPT;
    RETURN true;
END $$;

CREATE FUNCTION @move_tasks(queue_id bigint) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    RETURN array_send(ARRAY(SELECT t FROM move_task t WHERE queue = queue_id ORDER BY number DESC));
END $$;

-- Gives the task as it was.
CREATE FUNCTION @cancel_move_task(queue_id bigint, task uuid) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    found_ move_task[];
BEGIN
    PERFORM pg_advisory_xact_lock(queue_id);
    found_ := ARRAY(SELECT t FROM move_task t WHERE queue = queue_id AND id = task);
    UPDATE move_task SET status = 'cancelled' WHERE queue = queue_id AND id = task AND status = 'running';
    RETURN array_send(found_);
END $$;

-- The queues in which messages have expired, or whose new delay a node left unfinished.
CREATE FUNCTION @due_expiries(at bigint) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    now_ bigint := @now_or(at);
BEGIN
    RETURN ARRAY(SELECT queue FROM @queues_now WHERE retained_since + retention <= now_ OR delay_before IS NOT NULL LIMIT 1000);
END $$;

-- Deletes some thousands of the rows that no longer count, and says whether there are more.
CREATE FUNCTION @tidy(at bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    now_ bigint := @now_or(at);
    old garbage;
    last_key bigint;
    count bigint;
BEGIN
    UPDATE code SET used_at = now() WHERE ctid IN (
        SELECT ctid FROM code WHERE prefix = '@' AND used_at < now() - interval '1 hour' FOR NO KEY UPDATE SKIP LOCKED
    );
    -- The two-number form is apart from the locks of queues.
    IF NOT pg_try_advisory_xact_lock(hashtext('sqs_broker'), 1) THEN
        RETURN false;
    END IF;
    DELETE FROM cooldown WHERE name IN (SELECT name FROM cooldown WHERE until <= now_ FOR UPDATE SKIP LOCKED);
    DELETE FROM memo WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM memo WHERE expires_at <= now_ ORDER BY expires_at LIMIT 5000 FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS count = ROW_COUNT;
    FOR old IN SELECT * FROM garbage ORDER BY generation LIMIT 100 LOOP
        WITH deleted AS (
            DELETE FROM message WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM message WHERE generation = old.generation AND key >= old.from_key ORDER BY key LIMIT 1000
            )) RETURNING key
        )
        SELECT max(key) INTO last_key FROM deleted;
        IF last_key IS NOT NULL THEN
            UPDATE garbage SET from_key = last_key + 1 WHERE generation = old.generation;
            RETURN true;
        END IF;
        DELETE FROM tenant WHERE ctid = ANY(ARRAY(SELECT ctid FROM tenant WHERE generation = old.generation LIMIT 5000));
        IF FOUND THEN
            RETURN true;
        END IF;
        DELETE FROM garbage WHERE generation = old.generation;
    END LOOP;
    RETURN count = 5000 OR old.generation IS NOT NULL;
END $$;
