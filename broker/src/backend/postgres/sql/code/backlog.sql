-- The few ways in which messages change. Each keeps the queue's state true, and needs its lock.
--
-- Rows are changed by their ctid, found by a lookup that only one index can serve. So a plan that
-- was made while the tables were empty stays good.

CREATE TYPE @change AS (
    group_id text, turn bigint, line smallint, place bigint,
    was "char", becomes "char", busy bigint, frees_group boolean
);

-- Visible, in flight or delayed.
CREATE FUNCTION @phase(line smallint, delivered_here boolean) RETURNS "char" LANGUAGE sql IMMUTABLE
RETURN CASE WHEN line <> 2 THEN 'v'::"char" WHEN delivered_here THEN 'f'::"char" ELSE 'd'::"char" END;

-- A test can give its own time.
CREATE FUNCTION @now_or(at bigint) RETURNS bigint LANGUAGE sql
RETURN coalesce(at, floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint);

-- Locks a queue until the commit. Its fields are null if it is gone.
CREATE FUNCTION @open_queue(id bigint, at bigint, OUT q state) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(id);
    -- In a statement of its own, whose snapshot shows what the lock's last holder did.
    SELECT * INTO q FROM state WHERE queue = id ORDER BY version DESC LIMIT 1;
    q.now := @now_or(at);
END $$;

CREATE FUNCTION @save(INOUT q state) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM state WHERE queue = q.queue AND version = q.version;
    q.version := q.version + 1;
    INSERT INTO state VALUES (q.*);
END $$;

-- Wakes a queue's polls on every node. That slows the commit, so a step leaves it to its node.
CREATE FUNCTION @announce(queue bigint) RETURNS void LANGUAGE sql
RETURN pg_notify('sqs_broker', queue::text);

-- Changes a tenant's load, and judges it afresh by the rules of memory/queue/tenants.rs.
CREATE FUNCTION @revise(INOUT q state, tenant_id text, from_turn bigint, more bigint, spent bigint)
LANGUAGE plpgsql AS $$
DECLARE
    t tenant;
BEGIN
    DELETE FROM tenant WHERE generation = q.generation AND group_id = tenant_id RETURNING * INTO t;
    IF FOUND THEN
        q.tenants := q.tenants - 1;
    ELSE
        t := (q.generation, tenant_id, NULL, 0, 0, 0, false);
    END IF;
    t.in_flight := t.in_flight + more;
    IF q.now >= t.busy_until THEN
        t.busy := 0;
    END IF;
    IF spent IS NOT NULL THEN
        t.busy := t.busy + spent;
        t.busy_until := q.busy_until;
    END IF;
    SELECT turn INTO t.offer FROM message
    WHERE generation = q.generation AND group_id = tenant_id AND line = 3
        AND turn >= least(t.offer, from_turn)
    ORDER BY turn, key LIMIT 1;
    t.noisy := t.offer IS NOT NULL AND (
        t.in_flight * 10 > q.in_flight AND (t.noisy OR t.in_flight >= @NOISY_IN_FLIGHT)
        OR t.busy * 10 > q.busy AND (t.noisy OR t.busy >= @NOISY_BUSY_TIME));
    IF t.offer IS NOT NULL OR t.in_flight > 0 THEN
        INSERT INTO tenant VALUES (t.*);
        q.tenants := q.tenants + 1;
    END IF;
END $$;

-- Brings counts, bounds, FIFO heads and tenants in line with `changes`.
CREATE FUNCTION @account(INOUT q state, changes @change[]) LANGUAGE plpgsql AS $$
DECLARE
    sums record;
    it record;
BEGIN
    SELECT
        count(*) FILTER (WHERE becomes = 'v') - count(*) FILTER (WHERE was = 'v') AS visible,
        count(*) FILTER (WHERE becomes = 'f') - count(*) FILTER (WHERE was = 'f') AS in_flight,
        count(*) FILTER (WHERE becomes = 'd') - count(*) FILTER (WHERE was = 'd') AS delayed,
        min(place) FILTER (WHERE line = 0) AS fresh,
        min(place) FILTER (WHERE line = 1) AS returned,
        min(place) FILTER (WHERE line = 2) AS hidden,
        sum(busy)::bigint AS busy,
        bool_or(frees_group) AS frees_groups,
        count(group_id) > 0 AS has_groups
    INTO sums FROM unnest(changes);
    q.visible := q.visible + sums.visible;
    q.in_flight := q.in_flight + sums.in_flight;
    q.delayed := q.delayed + sums.delayed;
    q.fresh_from := least(q.fresh_from, sums.fresh);
    q.returned_from := least(q.returned_from, sums.returned);
    q.hidden_from := CASE WHEN q.in_flight + q.delayed > 0 THEN least(q.hidden_from, sums.hidden) END;
    IF sums.busy IS NOT NULL AND q.now >= q.busy_until THEN
        q.busy := 0;
        q.busy_until := q.now + @BUSY_WINDOW;
    END IF;
    q.busy := q.busy + coalesce(sums.busy, 0);

    IF sums.frees_groups THEN
        WITH promoted AS (
            UPDATE message m SET
                is_head = true,
                line = CASE m.line WHEN 3 THEN 0 ELSE m.line END,
                place = CASE m.line WHEN 3 THEN nextval('tickets') ELSE m.place END
            FROM unnest(changes) c, LATERAL (
                SELECT ctid FROM message
                WHERE generation = q.generation AND group_id = c.group_id AND turn > c.turn
                    AND c.frees_group
                ORDER BY turn, key LIMIT 1
            ) next
            WHERE m.ctid = next.ctid
            RETURNING m.line, m.place
        )
        SELECT least(q.fresh_from, min(place)) INTO q.fresh_from FROM promoted WHERE line = 0;
    ELSIF sums.has_groups AND NOT q.fifo THEN
        FOR it IN
            SELECT group_id, min(turn) FILTER (WHERE line = 3) AS from_turn, sum(busy)::bigint AS busy,
                count(*) FILTER (WHERE becomes = 'f') - count(*) FILTER (WHERE was = 'f') AS more
            FROM unnest(changes) WHERE group_id IS NOT NULL GROUP BY group_id
        LOOP
            q := @revise(q, it.group_id, it.from_turn, it.more, it.busy);
        END LOOP;
    END IF;
END $$;

CREATE FUNCTION @find_first_key(INOUT q state) LANGUAGE plpgsql AS $$
BEGIN
    q.first_key := coalesce((
        SELECT key FROM message WHERE generation = q.generation AND key >= q.first_key
        ORDER BY key LIMIT 1
    ), q.next_key);
END $$;

-- Stores messages that have their keys, in that order.
CREATE FUNCTION @store(INOUT q state, messages message[]) LANGUAGE plpgsql AS $$
DECLARE
    heads bigint[] := '{}';
    changes @change[];
    since bigint;
BEGIN
    IF q.fifo THEN
        q := @find_first_key(q);
        heads := ARRAY(
            SELECT min(new.key) FROM unnest(messages) new GROUP BY new.group_id
            HAVING (
                SELECT key FROM message
                WHERE generation = q.generation AND group_id = new.group_id AND turn >= q.first_key
                ORDER BY turn DESC, key DESC LIMIT 1
            ) IS NULL
        );
    END IF;
    WITH stored AS (
        INSERT INTO message
        SELECT q.generation, key, turn,
            CASE WHEN visible_at > q.now THEN visible_at WHEN leads THEN nextval('tickets') ELSE turn END,
            visible_at, sent_at, arrived_at, first_received_at, received_at, id, receives,
            CASE WHEN visible_at > q.now THEN 2 WHEN group_id IS NULL OR leads THEN 0 ELSE 3 END,
            leads, delivered_here, touched, group_id, deduplication_id, source, digest, extras, body
        FROM (SELECT *, key = ANY(heads) AS leads FROM unnest(messages) OFFSET 0) new
        RETURNING
            (group_id, turn, line, place, NULL, @phase(line, delivered_here), NULL, false)::@change AS change,
            CASE WHEN q.fifo THEN arrived_at ELSE sent_at END AS retained_since
    )
    SELECT array_agg(change), min(retained_since) INTO changes, since FROM stored;
    q.retained_since := least(q.retained_since, since);
    q := @account(q, changes);
END $$;

-- Deletes messages.
CREATE FUNCTION @remove(INOUT q state, rows tid[]) LANGUAGE plpgsql AS $$
DECLARE
    changes @change[];
BEGIN
    WITH removed AS (
        DELETE FROM message WHERE ctid = ANY(rows)
        RETURNING (
            group_id, turn, NULL, NULL, @phase(line, delivered_here), NULL,
            CASE WHEN line = 2 AND delivered_here THEN greatest(least(q.now, visible_at) - received_at, 0) END,
            is_head
        )::@change AS change
    )
    SELECT array_agg(change) INTO changes FROM removed;
    q := @account(q, changes);
END $$;

-- Hides each message until its time, for one of these reasons: 'receive', 'repeat' (of a receive
-- attempt), 'change' (of visibility), 'give back' (what nobody has seen) or 'delay'. For the first
-- two it gives the messages.
CREATE FUNCTION @hide(INOUT q state, rows tid[], untils bigint[], why text, OUT messages message[])
LANGUAGE plpgsql AS $$
DECLARE
    is_receive boolean := why = 'receive';
    is_shown boolean := why IN ('receive', 'repeat');
    is_undone boolean := why = 'give back';
    -- On a standard queue that allows more, a third receive sends a message to the back.
    goes_back boolean := is_receive AND NOT q.fifo AND q.max_receives > @RECEIVES_BEFORE_GOING_BACK;
    changes @change[];
BEGIN
    IF goes_back THEN
        goes_back := EXISTS (SELECT FROM queue WHERE name = q.dead_letter_queue);
    END IF;
    WITH hidden AS (
        UPDATE message m SET
            line = 2, place = it.until, visible_at = it.until,
            turn = CASE WHEN goes_back AND m.receives + 1 >= @RECEIVES_BEFORE_GOING_BACK THEN q.next_key ELSE m.turn END,
            receives = m.receives + is_receive::integer - is_undone::integer,
            first_received_at = CASE WHEN is_receive AND m.receives = 0 THEN q.now ELSE m.first_received_at END,
            received_at = CASE WHEN is_receive THEN q.now ELSE m.received_at END,
            delivered_here = CASE WHEN is_undone THEN m.receives > 1 AND m.source IS NULL ELSE why <> 'delay' END,
            touched = why = 'change'
        FROM unnest(rows, untils) it (ctid_, until), LATERAL (
            SELECT @phase(line, delivered_here) AS phase FROM message WHERE ctid = it.ctid_ LIMIT 1
        ) was
        WHERE m.ctid = it.ctid_
        RETURNING CASE WHEN is_shown THEN m END AS message,
            (m.group_id, m.turn, m.line, m.place, was.phase, @phase(m.line, m.delivered_here), NULL, false)::@change AS change
    )
    SELECT array_agg(hidden.message) FILTER (WHERE is_shown), array_agg(change) INTO messages, changes FROM hidden;
    q := @account(q, changes);
END $$;

-- Makes visible the hidden messages whose time has come, or 5,000 of them.
CREATE FUNCTION @reveal(INOUT q state) LANGUAGE plpgsql AS $$
DECLARE
    changes @change[];
BEGIN
    WITH revealed AS (
        UPDATE message m SET
            line = CASE WHEN m.is_head THEN 0 WHEN m.group_id IS NULL THEN 1 ELSE 3 END,
            place = CASE WHEN m.is_head THEN nextval('tickets') ELSE m.turn END
        FROM (
            SELECT ctid FROM message
            WHERE generation = q.generation AND line = 2 AND place BETWEEN q.hidden_from AND q.now
            ORDER BY place, key LIMIT 5000
        ) due
        WHERE m.ctid = due.ctid
        RETURNING (
            m.group_id, m.turn, m.line, m.place, @phase(2::smallint, m.delivered_here), 'v',
            CASE WHEN m.delivered_here THEN greatest(m.visible_at - m.received_at, 0) END, false
        )::@change AS change
    )
    SELECT array_agg(change) INTO changes FROM revealed;
    -- It looks only so far ahead, since the rest of the line may be all dead rows.
    q.hidden_from := coalesce((
        SELECT place FROM message
        WHERE generation = q.generation AND line = 2 AND place BETWEEN q.hidden_from AND q.now + 5000
        ORDER BY place, key LIMIT 1
    ), q.now + 5000);
    q := @account(q, changes);
END $$;

-- Deletes the messages whose retention has ended, or some thousands of them.
CREATE FUNCTION @expire(INOUT q state) LANGUAGE plpgsql AS $$
DECLARE
    cutoff bigint := q.now - q.retention;
    rows tid[] := '{}';
    it record;
BEGIN
    IF NOT q.fifo THEN
        q := @remove(q, ARRAY(
            SELECT ctid FROM message
            WHERE generation = q.generation AND sent_at < arrived_at
                AND sent_at BETWEEN q.retained_since AND cutoff
            ORDER BY sent_at LIMIT 2500
        ));
    END IF;
    FOR it IN
        SELECT ctid, arrived_at FROM message WHERE generation = q.generation AND key >= q.first_key
        ORDER BY key LIMIT 2500
    LOOP
        EXIT WHEN it.arrived_at > cutoff;
        rows := rows || it.ctid;
    END LOOP;
    q := @find_first_key(@remove(q, rows));
    q.retained_since := least(
        (SELECT arrived_at FROM message WHERE generation = q.generation AND key = q.first_key),
        (
            SELECT sent_at FROM message
            WHERE NOT q.fifo AND generation = q.generation AND sent_at < arrived_at
                AND sent_at >= q.retained_since
            ORDER BY sent_at LIMIT 1
        ));
END $$;

-- Gives a FIFO queue's delay to some thousands of the messages that it holds, from the newest back.
CREATE FUNCTION @apply_delay(INOUT q state) LANGUAGE plpgsql AS $$
DECLARE
    rows tid[];
    untils bigint[];
BEGIN
    -- No delay is longer than 15 minutes, so the work ends at a message of that age.
    SELECT array_agg(ctid) FILTER (WHERE changes), array_agg(until) FILTER (WHERE changes),
        CASE WHEN count(*) = 2500 AND min(arrived_at) + @MAX_DELAY > q.now THEN min(key) END
    INTO rows, untils, q.delay_before FROM (
        SELECT ctid, key, arrived_at, arrived_at + q.delay AS until,
            receives = 0 AND (line = 2 OR arrived_at + q.delay > q.now) AS changes
        FROM message WHERE generation = q.generation AND key >= q.first_key AND key < q.delay_before
        ORDER BY key DESC LIMIT 2500
    ) newest;
    q := (@hide(q, rows, untils, 'delay')).q;
END $$;

-- While this holds, a message that looks ready may have expired, or be due for a new delay.
CREATE FUNCTION @is_behind(q state) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN (q.retained_since + q.retention <= q.now OR q.delay_before IS NOT NULL) IS TRUE;

-- Lets happen what is due, or some thousands of that.
CREATE FUNCTION @advance(INOUT q state) LANGUAGE plpgsql AS $$
BEGIN
    IF q.retained_since + q.retention <= q.now THEN
        q := @expire(q);
    END IF;
    IF q.delay_before IS NOT NULL THEN
        q := @apply_delay(q);
    END IF;
    -- Not before a new delay is whole, or the newest groups would get in line first.
    IF q.hidden_from <= q.now AND q.delay_before IS NULL THEN
        q := @reveal(q);
    END IF;
END $$;

CREATE FUNCTION @messages_at(rows tid[]) RETURNS message[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT (SELECT m FROM message m WHERE ctid = it) FROM unnest(rows) it);
END $$;

-- Stores messages in another queue, which may be the same one, whose state `q` must be saved. A dead
-- letter keeps its id, age and receive count; any other becomes a new message.
CREATE FUNCTION @arrive(INOUT q state, moving message[], destination bigint, is_dead boolean, at bigint)
LANGUAGE plpgsql AS $$
DECLARE
    target state := @open_queue(destination, at);
    m message;
BEGIN
    IF target.queue IS NULL THEN
        RETURN;
    END IF;
    FOR i IN 1..cardinality(moving) LOOP
        m := moving[i];
        m.key := target.next_key + i - 1;
        m.turn := m.key;
        m.arrived_at := target.now;
        m.delivered_here := false;
        m.deduplication_id := CASE WHEN NOT target.fifo THEN NULL WHEN is_dead THEN m.id::text ELSE m.deduplication_id END;
        IF is_dead THEN
            m.visible_at := target.now;
            m.source := q.name;
        ELSE
            m.visible_at := target.now + target.delay;
            m.source := NULL;
            m.id := gen_random_uuid();
            m.sent_at := target.now;
            m.received_at := target.now;
            m.receives := 0;
        END IF;
        moving[i] := m;
    END LOOP;
    target := @store(target, moving);
    target.next_key := target.next_key + cardinality(moving);
    target := @save(target);
    PERFORM @announce(destination);
    IF destination = q.queue THEN
        q := target;
    END IF;
END $$;

-- Moves messages to a queue that is locked, as new ones.
CREATE FUNCTION @transfer(INOUT q state, rows tid[], destination bigint, at bigint) LANGUAGE plpgsql AS $$
DECLARE
    moving message[] := @messages_at(rows);
BEGIN
    q := @arrive(@save(@remove(q, rows)), moving, destination, false, at);
END $$;

-- What arrives in `source` goes to `destination`, or a copy does. Each node brings its own.
CREATE TYPE @forward AS (source text, destination text, is_copy boolean);

-- Moves messages to the dead-letter queue `target`, which is locked, or to where that forwards them.
CREATE FUNCTION @dead_letter(INOUT q state, rows tid[], target bigint, forwards @forward[], at bigint)
LANGUAGE plpgsql AS $$
DECLARE
    moving message[] := @messages_at(rows);
    f @forward;
    destination bigint;
BEGIN
    q := @save(@remove(q, rows));
    FOREACH f IN ARRAY forwards LOOP
        CONTINUE WHEN f.source <> q.dead_letter_queue;
        SELECT (@open_queue(id, at)).queue INTO destination FROM queue WHERE name = f.destination;
        IF f.is_copy THEN
            q := @arrive(q, moving, destination, false, at);
        ELSE
            target := coalesce(destination, target);
        END IF;
    END LOOP;
    q := @arrive(q, moving, target, true, at);
END $$;
