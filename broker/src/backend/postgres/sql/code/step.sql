-- All that one node's requests ask of one queue, in one transaction.

CREATE TYPE @sending AS (
    id uuid, delay bigint, places_behind bigint, fingerprint bytea,
    group_id text, deduplication_id text, digest bytea, extras bytea, body bytea
);
-- `action` is 'delete', 'change' or 'give back'.
CREATE TYPE @receipt AS (
    action text, key bigint, message_mark bytea, receives integer, time_mark bigint, timeout bigint
);
CREATE TYPE @poll AS (most integer, most_if_short integer, visibility bigint, attempt bytea);

-- If there is a duplicate, it gives each message's id and key, which for that are the original's.
CREATE FUNCTION @send(INOUT q state, sends @sending[], OUT ids uuid[], OUT keys bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    new @sending[] := sends;
    it @sending;
    known memo;
    remembered tid[];
BEGIN
    -- Duplicates are rare, so all are first taken to be new.
    IF q.fifo THEN
        WITH inserted AS (
            INSERT INTO memo SELECT q.generation, false, fingerprint, q.now + @FIFO_MEMORY, id, ARRAY[q.next_key + ordinality - 1]
            FROM unnest(sends) WITH ORDINALITY ON CONFLICT DO NOTHING RETURNING ctid
        )
        SELECT coalesce(array_agg(ctid), '{}') INTO remembered FROM inserted;
    END IF;
    IF cardinality(remembered) < cardinality(sends) THEN
        DELETE FROM memo WHERE ctid = ANY(remembered);
        new := '{}';
        FOREACH it IN ARRAY sends LOOP
            INSERT INTO memo VALUES (
                q.generation, false, it.fingerprint, q.now + @FIFO_MEMORY, it.id, ARRAY[q.next_key + cardinality(new)]
            ) ON CONFLICT (generation, is_attempt, fingerprint) DO UPDATE
            SET expires_at = excluded.expires_at, id = excluded.id, keys = excluded.keys
            WHERE memo.expires_at <= q.now
            RETURNING * INTO known;
            IF FOUND THEN
                new := new || it;
            ELSE
                SELECT * INTO known FROM memo
                WHERE generation = q.generation AND NOT is_attempt AND fingerprint = it.fingerprint;
            END IF;
            ids := ids || known.id;
            keys := keys || known.keys;
        END LOOP;
    END IF;
    q := @store(q, ARRAY(
        SELECT (
            0, q.next_key + ordinality - 1, q.next_key + ordinality - 1 + places_behind, 0,
            q.now + coalesce(delay, q.delay), q.now, q.now, 0, q.now, id, 0, 0, false, false, false,
            group_id, deduplication_id, NULL, digest, extras, body
        )::message
        FROM unnest(new) WITH ORDINALITY
    ));
    q.next_key := q.next_key + cardinality(new);
END $$;

-- Gives for each receipt null, or why it did nothing. A standard queue honours every receipt of a
-- message, a FIFO queue only a running delivery's.
CREATE FUNCTION @settle(INOUT q state, receipts @receipt[], OUT refusals text[]) LANGUAGE plpgsql AS $$
DECLARE
    deleted tid[];
    others @receipt[];
    it @receipt;
BEGIN
    SELECT array_agg(refusal),
        array_agg(m.ctid) FILTER (WHERE refusal IS NULL AND r.action = 'delete'),
        array_agg(r) FILTER (WHERE refusal IS NULL AND r.action <> 'delete')
    INTO refusals, deleted, others
    FROM unnest(receipts) r
    LEFT JOIN LATERAL (
        SELECT ctid, id, receives, received_at, visible_at FROM message
        WHERE generation = q.generation AND key = r.key LIMIT 1
    ) m ON substr(uuid_send(m.id), 1, 4) = r.message_mark,
    LATERAL (SELECT CASE
        WHEN m.id IS NULL THEN 'gone'
        WHEN (q.fifo OR r.action = 'give back') AND NOT (
            m.receives = r.receives AND m.received_at & 4294967295 = r.time_mark
            AND (m.visible_at > q.now OR r.action = 'give back')
        ) THEN 'expired'
        WHEN r.action = 'change' AND greatest(q.now - m.received_at, 1) + r.timeout > @MAX_VISIBILITY THEN 'too long'
    END) verdict (refusal);

    IF others IS NOT NULL THEN
        -- One by one, since two may name the same message. That moves its row.
        FOREACH it IN ARRAY others LOOP
            q := (@hide(
                q,
                ARRAY(SELECT ctid FROM message WHERE generation = q.generation AND key = it.key AND ctid <> ALL(coalesce(deleted, '{}'))),
                ARRAY[q.now + it.timeout], it.action
            )).q;
        END LOOP;
    END IF;
    IF deleted IS NOT NULL THEN
        q := @remove(q, deleted);
    END IF;
END $$;

-- `may_have_next` saves a statement for a message that is alone in its FIFO group.
CREATE TYPE @candidate AS (
    ctid_ tid, key bigint, turn bigint, place bigint, line smallint, group_id text, receives integer,
    delivered_here boolean, size integer, may_have_next boolean
);
CREATE VIEW @candidates AS
SELECT generation, ctid AS ctid_, key, turn, place, line, group_id, receives, delivered_here,
    octet_length(body) + coalesce(octet_length(extras), 0) AS size
FROM message;

-- The next message of a queue with tenants: the oldest, but quiet tenants before noisy ones.
CREATE FUNCTION @next_fair(q state) RETURNS @candidate LANGUAGE plpgsql AS $$
DECLARE
    t tenant;
    plain @candidate;
    offered @candidate;
BEGIN
    SELECT ctid_, key, turn, place, line, group_id, receives, delivered_here, size INTO plain FROM (
        (SELECT * FROM @candidates WHERE generation = q.generation AND line = 0 AND place >= q.fresh_from ORDER BY place, key)
        UNION ALL
        (SELECT * FROM @candidates WHERE generation = q.generation AND line = 1 AND place >= q.returned_from ORDER BY place, key)
    ) lines ORDER BY place, key LIMIT 1;
    SELECT * INTO t FROM tenant WHERE generation = q.generation AND NOT noisy AND offer IS NOT NULL
    ORDER BY noisy, offer LIMIT 1;
    IF plain.turn <= coalesce(t.offer, plain.turn) THEN
        RETURN plain;
    ELSIF t.offer IS NULL THEN
        SELECT * INTO t FROM (
            SELECT * FROM tenant WHERE generation = q.generation AND noisy AND offer IS NOT NULL
            ORDER BY noisy, offer LIMIT 100
        ) loud ORDER BY in_flight, offer LIMIT 1;
    END IF;
    SELECT ctid_, key, turn, place, line, group_id, receives, delivered_here, size INTO offered
    FROM @candidates WHERE generation = q.generation AND group_id = t.group_id AND turn >= t.offer AND line = 3
    ORDER BY turn, key LIMIT 1;
    RETURN offered;
END $$;

-- Gives the messages of an earlier attempt again, or `count` -1 if they have changed. `count` is
-- null if there was no such attempt.
CREATE FUNCTION @repeat_attempt(INOUT q state, attempt bytea, until bigint, OUT count integer, OUT messages message[])
LANGUAGE plpgsql AS $$
DECLARE
    earlier memo;
    rows tid[];
    done record;
BEGIN
    SELECT * INTO earlier FROM memo WHERE generation = q.generation AND is_attempt AND fingerprint = attempt;
    IF NOT FOUND OR earlier.expires_at <= q.now OR earlier.hidden_until <= q.now THEN
        RETURN;
    END IF;
    rows := ARRAY(
        SELECT m.ctid FROM unnest(earlier.keys, earlier.receives) it (key, receives), LATERAL (
            SELECT ctid, receives, visible_at, touched FROM message
            WHERE generation = q.generation AND key = it.key LIMIT 1
        ) m WHERE m.receives = it.receives AND m.visible_at > q.now AND NOT m.touched
    );
    count := CASE WHEN cardinality(rows) = cardinality(earlier.keys) THEN cardinality(rows) ELSE -1 END;
    IF count > 0 THEN
        done := @hide(q, rows, array_fill(until, ARRAY[count]), 'repeat');
        q := done.q;
        messages := done.messages;
        UPDATE memo SET hidden_until = until WHERE generation = q.generation AND is_attempt AND fingerprint = attempt;
    END IF;
END $$;

-- What `receive` would do for a queue with no tenants, all at once. `counts` is null if a limit, a timeout
-- of zero, an attempt id, a dead letter or a FIFO group of several messages is in the way.
CREATE FUNCTION @receive_at_once(INOUT q state, polls @poll[], OUT counts integer[], OUT messages message[])
LANGUAGE plpgsql AS $$
DECLARE
    wanted integer := 0;
    next record;
    hidden record;
    p @poll;
    count integer;
    untils bigint[] := '{}';
BEGIN
    FOREACH p IN ARRAY polls LOOP
        IF p.most_if_short IS NOT NULL OR p.attempt IS NOT NULL OR coalesce(p.visibility, q.visibility) = 0 THEN
            RETURN;
        END IF;
        wanted := wanted + p.most;
    END LOOP;
    SELECT array_agg(ctid_) AS rows, max(place) AS place, sum(size) AS bytes,
        bool_or(delivered_here AND receives >= q.max_receives) AS has_spent,
        bool_or(q.fifo AND (
            SELECT true FROM message WHERE generation = q.generation AND group_id = first.group_id AND turn > first.turn
            ORDER BY turn, key LIMIT 1
        )) AS has_next
    INTO next FROM (
        SELECT * FROM (
            (SELECT * FROM @candidates WHERE generation = q.generation AND line = 0 AND place >= q.fresh_from ORDER BY place, key)
            UNION ALL
            (SELECT * FROM @candidates WHERE generation = q.generation AND line = 1 AND place >= q.returned_from ORDER BY place, key)
        ) lines ORDER BY place, key LIMIT wanted
    ) first;
    IF next.rows IS NULL OR next.has_spent OR next.has_next OR next.bytes > 16777216 OR q.in_flight + wanted > @MAX_IN_FLIGHT THEN
        RETURN;
    END IF;
    FOREACH p IN ARRAY polls LOOP
        count := least(p.most, cardinality(next.rows) - cardinality(untils));
        counts := counts || count;
        untils := untils || array_fill(q.now + coalesce(p.visibility, q.visibility), ARRAY[count]);
    END LOOP;
    q.fresh_from := q.fresh_from + greatest(next.place - q.fresh_from, 0);
    q.returned_from := q.returned_from + greatest(next.place - q.returned_from, 0);
    hidden := @hide(q, next.rows, untils, 'receive');
    q := hidden.q;
    messages := hidden.messages;
END $$;

-- Serves polls in order. `counts` has, for each that it got to, how many of `messages` are its own,
-- or -1 for an attempt that cannot be repeated, or -2 with too many in flight. It stops early at
-- 16 MiB, and at 1,000 dead letters.
CREATE FUNCTION @receive(INOUT q state, polls @poll[], forwards @forward[], is_refused boolean, at bigint, OUT counts integer[], OUT messages message[])
LANGUAGE plpgsql AS $$
DECLARE
    is_fair boolean := q.tenants > 0;
    lines CURSOR FOR SELECT ctid_, key, turn, place, line, group_id, receives, delivered_here, size, q.fifo AND (
        SELECT true FROM message WHERE generation = q.generation AND group_id = lines.group_id AND turn > lines.turn
        ORDER BY turn, key LIMIT 1
    ) FROM (
        (SELECT * FROM @candidates WHERE generation = q.generation AND line = 0 AND place >= q.fresh_from ORDER BY place, key)
        UNION ALL
        (SELECT * FROM @candidates WHERE generation = q.generation AND line = 1 AND place >= q.returned_from ORDER BY place, key)
    ) lines ORDER BY place, key;
    p @poll;
    m @candidate;
    done record;
    noisy_tenant text;
    -- What is chosen is hidden or moved together, unless the next choice depends on that.
    taken tid[] := '{}';
    untils bigint[] := '{}';
    spent tid[] := '{}';
    keys bigint[];
    receives_ integer[];
    until bigint;
    most integer;
    count integer;
    bytes bigint := 0;
    dead_letters integer := 0;
    target bigint;
    is_empty boolean := q.visible = 0;
BEGIN
    counts := '{}';
    IF is_fair THEN
        FOR noisy_tenant IN
            SELECT group_id FROM tenant WHERE generation = q.generation AND noisy AND offer IS NOT NULL ORDER BY noisy, offer
        LOOP
            q := @revise(q, noisy_tenant, NULL, 0, NULL);
        END LOOP;
    ELSIF NOT is_empty THEN
        OPEN lines;
    END IF;

    FOREACH p IN ARRAY polls LOOP
        EXIT WHEN bytes >= 16777216;
        until := q.now + coalesce(p.visibility, q.visibility);
        IF p.attempt IS NOT NULL THEN
            -- Its messages would come before those that are chosen but not yet hidden.
            EXIT WHEN cardinality(taken) > 0;
            done := @repeat_attempt(q, p.attempt, until);
            IF done.count IS NOT NULL THEN
                q := done.q;
                counts := counts || done.count;
                messages := messages || done.messages;
                EXIT;
            END IF;
            keys := '{}';
            receives_ := '{}';
        END IF;
        most := least(p.most, @MAX_IN_FLIGHT - q.in_flight - cardinality(taken), CASE WHEN q.visible < @DEEP_QUEUE THEN p.most_if_short END);
        count := CASE WHEN most > 0 THEN 0 ELSE -2 END;
        m := NULL;
        WHILE count BETWEEN 0 AND most - 1 AND NOT is_empty AND dead_letters < 1000 LOOP
            IF m.may_have_next THEN
                SELECT ctid_, key, turn, place, line, group_id, receives, delivered_here, size, true INTO m
                FROM @candidates WHERE generation = q.generation AND group_id = m.group_id AND turn > m.turn
                ORDER BY turn, key LIMIT 1;
            END IF;
            IF is_fair THEN
                m := @next_fair(q);
            ELSIF m.line IS DISTINCT FROM 3 THEN
                FETCH lines INTO m;
            END IF;
            is_empty := m.key IS NULL;
            EXIT WHEN is_empty;
            IF m.line < 2 THEN
                q.fresh_from := q.fresh_from + greatest(m.place - q.fresh_from, 0);
                q.returned_from := q.returned_from + greatest(m.place - q.returned_from, 0);
            END IF;
            IF m.delivered_here AND m.receives >= q.max_receives AND target IS NULL AND NOT is_refused THEN
                -- Locked before it counts as there. With none, messages stay however often they come.
                SELECT (@open_queue(id, at)).queue INTO target FROM queue WHERE name = q.dead_letter_queue;
            END IF;
            IF m.delivered_here AND m.receives >= q.max_receives AND target IS NOT NULL THEN
                spent := spent || m.ctid_;
                dead_letters := dead_letters + 1;
            ELSE
                taken := taken || m.ctid_;
                untils := untils || until;
                bytes := bytes + m.size;
                count := count + 1;
                IF p.attempt IS NOT NULL THEN
                    keys := keys || m.key;
                    receives_ := receives_ || m.receives + 1;
                END IF;
            END IF;
            IF is_fair AND cardinality(spent) > 0 THEN
                q := @dead_letter(q, spent, target, forwards, at);
                spent := '{}';
            ELSIF is_fair THEN
                done := @hide(q, taken, untils, 'receive');
                q := done.q;
                messages := messages || done.messages;
                taken := '{}';
                untils := '{}';
            END IF;
        END LOOP;
        EXIT WHEN count = 0 AND dead_letters >= 1000;
        counts := counts || count;
        IF p.attempt IS NOT NULL AND count > 0 THEN
            INSERT INTO memo VALUES (q.generation, true, p.attempt, q.now + @FIFO_MEMORY, NULL, keys, receives_, until)
            ON CONFLICT (generation, is_attempt, fingerprint) DO UPDATE SET
                expires_at = excluded.expires_at, keys = excluded.keys, receives = excluded.receives, hidden_until = until;
        END IF;
        -- The next poll could have these too, once they are back in line.
        EXIT WHEN count > 0 AND until <= q.now;
    END LOOP;

    IF cardinality(taken) > 0 THEN
        done := @hide(q, taken, untils, 'receive');
        q := done.q;
        messages := messages || done.messages;
    END IF;
    IF cardinality(spent) > 0 THEN
        q := @dead_letter(q, spent, target, forwards, at);
    END IF;
END $$;

-- `version` is null if the queue is gone. `next_key` is that before the sends. `due_in` says when
-- a poll is worth another try, and `is_news` that another node's polls are worth one now.
--
-- Only a node can read the dead-letter queue's allow policy. `is_refused` is its verdict on the
-- definition whose hash is `judged`. If that is not the current one, the polls wait for another
-- step, and `unjudged` is the definition to look at, for the queue `name`.
CREATE FUNCTION @step(
    queue_id bigint, at bigint, node bigint, sends @sending[], receipts @receipt[], polls @poll[], will_park boolean,
    forwards @forward[], judged bytea, is_refused boolean,
    OUT version bigint, OUT next_key bigint, OUT ids uuid[], OUT keys bigint[], OUT refusals text[],
    OUT counts integer[], OUT messages bytea,
    OUT visible bigint, OUT in_flight bigint, OUT delayed bigint, OUT due_in bigint, OUT is_news boolean,
    OUT unjudged bytea, OUT name text
) LANGUAGE plpgsql AS $$
DECLARE
    before state := @open_queue(queue_id, at);
    q state := before;
    sent record;
    settled record;
    received record;
BEGIN
    IF q.queue IS NULL THEN
        RETURN;
    END IF;
    q := @advance(q);
    next_key := q.next_key;
    IF cardinality(sends) > 0 THEN
        sent := @send(q, sends);
        q := sent.q;
        ids := sent.ids;
        keys := sent.keys;
    END IF;
    IF cardinality(receipts) > 0 THEN
        settled := @settle(q, receipts);
        q := @advance(settled.q);
        refusals := settled.refusals;
    END IF;
    IF cardinality(polls) > 0 AND NOT @is_behind(q) THEN
        IF q.tenants = 0 AND q.visible > 0 THEN
            received := @receive_at_once(q, polls);
            counts := received.counts;
        END IF;
        IF counts IS NULL AND q.visible > 0 AND q.dead_letter_queue IS NOT NULL THEN
            SELECT definition, q.name INTO unjudged, name FROM queue
            WHERE queue.name = q.dead_letter_queue AND sha256(definition) IS DISTINCT FROM judged;
        END IF;
        IF unjudged IS NULL THEN
            IF counts IS NULL THEN
                received := @receive(q, polls, forwards, is_refused, at);
            END IF;
            q := @advance(received.q);
            counts := received.counts;
            messages := array_send(received.messages);
        END IF;
    END IF;

    is_news := coalesce(q.awaited_by <> node AND (
        q.visible > 0 AND q IS DISTINCT FROM before OR q.hidden_from < least(before.hidden_from, q.now + 6000)
    ), false);
    IF is_news THEN
        q.awaited_by := CASE WHEN q.awaited_by = 0 THEN node END;
    END IF;
    IF will_park AND (counts[cardinality(counts)] > 0) IS NOT TRUE THEN
        q.awaited_by := CASE WHEN q.awaited_by <> node THEN 0 ELSE node END;
    END IF;
    -- A delete that finds nothing writes too, so that its commit waits for a standby to have what
    -- an earlier try did.
    IF q IS DISTINCT FROM before OR cardinality(sends) + cardinality(receipts) > 0 THEN
        q := @save(CASE WHEN q.version % 64 = 0 THEN @find_first_key(q) ELSE q END);
    END IF;
    version := q.version;
    visible := q.visible;
    in_flight := q.in_flight;
    delayed := q.delayed;
    due_in := CASE WHEN @is_behind(q) THEN 0 ELSE least(q.hidden_from, q.retained_since + q.retention) - q.now END;
END $$;
