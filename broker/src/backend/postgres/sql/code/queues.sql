-- Making, changing and looking at queues.

-- The settings that the functions go by, beside the whole definition.
CREATE TYPE @settings AS (
    id bigint, name text, definition bytea, delay bigint, visibility bigint, retention bigint,
    dead_letter_queue text, max_receives integer
);

-- Every request comes by here, so it has only the settings that it needs.
CREATE FUNCTION @find_queues(names text[]) RETURNS bytea[] LANGUAGE plpgsql STABLE
SET lock_timeout = '4s' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT (SELECT definition FROM sqs_broker.queue WHERE name = it COLLATE "C") FROM unnest(names) it);
END $$;

-- For a change of the definition that the node works out, in the same transaction.
CREATE FUNCTION @lock_definition(queue_id bigint, at bigint, OUT definition bytea, OUT now bigint)
LANGUAGE plpgsql AS $$
BEGIN
    now := (@open_queue(queue_id, at)).now;
    SELECT queue.definition INTO definition FROM queue WHERE id = queue_id;
END $$;

CREATE FUNCTION @define(s @settings, at bigint, is_purged boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    q state := @advance(@open_queue(s.id, at));
BEGIN
    UPDATE queue SET definition = s.definition, dead_letter_queue = s.dead_letter_queue WHERE id = s.id;
    IF is_purged THEN
        INSERT INTO garbage VALUES (q.generation, q.first_key);
        DELETE FROM state WHERE queue = q.queue AND version = q.version;
        INSERT INTO state (queue, version, name, fifo, next_key, first_key)
        VALUES (q.queue, q.version + 1, q.name, q.fifo, q.next_key, q.next_key);
        q := @open_queue(s.id, at);
    ELSIF q.fifo AND q.delay <> s.delay THEN
        -- A FIFO queue's delay applies to the messages that it already holds.
        q.delay_before := q.next_key;
    END IF;
    q.delay := s.delay;
    q.visibility := s.visibility;
    q.retention := s.retention;
    q.dead_letter_queue := s.dead_letter_queue;
    q.max_receives := s.max_receives;
    PERFORM @save(@advance(q)), @announce(s.id);
END $$;

-- Gives 'created', 'exists', 'cooling down' or 'full'.
CREATE FUNCTION @create_queue(s @settings, at bigint, most bigint, obeys_cooldown boolean) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT count(*) FROM queue) >= most AND NOT EXISTS (SELECT FROM queue WHERE name = s.name) THEN
        RETURN 'full';
    END IF;
    IF NOT @insert_queue(s) THEN
        RETURN 'exists';
    END IF;
    -- After the insert, which has waited for any deletion of that name.
    IF obeys_cooldown AND (SELECT until FROM cooldown WHERE name = s.name) > @now_or(at) THEN
        DELETE FROM state WHERE queue = s.id;
        DELETE FROM queue WHERE id = s.id;
        RETURN 'cooling down';
    END IF;
    RETURN 'created';
END $$;

CREATE FUNCTION @delete_queue(queue_id bigint, at bigint, cooldown_ms bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    q state := @open_queue(queue_id, at);
BEGIN
    IF q.queue IS NULL THEN
        RETURN false;
    END IF;
    DELETE FROM state WHERE queue = q.queue AND version = q.version;
    DELETE FROM queue WHERE id = q.queue;
    INSERT INTO garbage VALUES (q.generation, q.first_key);
    INSERT INTO cooldown VALUES (q.name, q.now + cooldown_ms)
    ON CONFLICT (name) DO UPDATE SET until = excluded.until;
    PERFORM @announce(q.queue);
    RETURN true;
END $$;

CREATE FUNCTION @list_queues(prefix text, after text, most bigint) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    -- Every character of a name comes before the tilde.
    RETURN ARRAY(
        SELECT name FROM queue WHERE name >= prefix AND name < prefix || '~' AND name > after
        ORDER BY name LIMIT most
    );
END $$;

CREATE FUNCTION @list_sources(target text, after text, most bigint) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT name FROM queue WHERE dead_letter_queue = target AND name > after ORDER BY name LIMIT most
    );
END $$;

CREATE VIEW @queues_now AS
SELECT latest.* FROM queue, LATERAL (
    SELECT * FROM state WHERE state.queue = queue.id ORDER BY version DESC LIMIT 1
) latest;

-- It takes no lock, so messages that have just expired still count.
CREATE FUNCTION @summarise(q state, at bigint, OUT visible bigint, OUT in_flight bigint, OUT delayed bigint, OUT oldest_age bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    now bigint := @now_or(at);
BEGIN
    SELECT q.visible + count(*), q.in_flight - count(*) FILTER (WHERE delivered_here),
        q.delayed - count(*) FILTER (WHERE NOT delivered_here)
    INTO visible, in_flight, delayed FROM (
        SELECT delivered_here FROM message
        WHERE generation = q.generation AND line = 2 AND place BETWEEN q.hidden_from AND now
        ORDER BY place, key LIMIT @MAX_IN_FLIGHT
    ) due;
    SELECT now - arrived_at INTO oldest_age FROM message
    WHERE q.visible + q.in_flight + q.delayed > 0 AND generation = q.generation AND key >= q.first_key
    ORDER BY key LIMIT 1;
END $$;

-- A page of the queues from this name on.
CREATE FUNCTION @summaries(from_name text, most bigint, at bigint)
RETURNS TABLE (name text, visible bigint, in_flight bigint, delayed bigint, oldest_age bigint, dead_letter_queue text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT page.name::text COLLATE "default", it.*, page.dead_letter_queue COLLATE "default" FROM (
        SELECT id, queue.name, queue.dead_letter_queue FROM queue WHERE queue.name >= from_name ORDER BY queue.name LIMIT most
    ) page, @summarise((SELECT state FROM state WHERE state.queue = page.id ORDER BY version DESC LIMIT 1), at) it;
END $$;

CREATE FUNCTION @peek(queue_id bigint, from_key bigint, most bigint, OUT messages bytea, OUT next_key bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    q state;
BEGIN
    SELECT * INTO q FROM state WHERE queue = queue_id ORDER BY version DESC LIMIT 1;
    next_key := q.next_key;
    messages := array_send(ARRAY(
        SELECT m FROM message m WHERE generation = q.generation AND key >= greatest(from_key, q.first_key)
        ORDER BY key LIMIT most
    ));
END $$;

-- Deletes one message, or moves it if there is a destination. Null if either queue is gone.
CREATE FUNCTION @take_out(queue_id bigint, message_key bigint, message_id uuid, destination bigint, at bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    -- Locked first, as in a move task.
    target state := @open_queue(destination, at);
    q state := @open_queue(queue_id, at);
    rows tid[];
BEGIN
    IF q.queue IS NULL OR target.queue IS DISTINCT FROM destination THEN
        RETURN NULL;
    END IF;
    q := @advance(q);
    rows := ARRAY(SELECT ctid FROM message WHERE generation = q.generation AND key = message_key AND id = message_id);
    IF cardinality(rows) > 0 THEN
        q := CASE WHEN destination IS NULL THEN @remove(q, rows) ELSE @transfer(q, rows, destination, at) END;
    END IF;
    -- A FIFO group may have a new head.
    PERFORM @save(q), @announce(queue_id);
    RETURN cardinality(rows) > 0;
END $$;

-- These two also take in a queue from a data folder. They take no lock, of which a transaction can have
-- only some thousands: nobody else sees the queue before the commit.
CREATE FUNCTION @insert_queue(s @settings) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO queue VALUES (s.id, s.name, s.dead_letter_queue, s.definition) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        INSERT INTO state (queue, version, name, fifo, delay, visibility, retention, dead_letter_queue, max_receives)
        VALUES (s.id, 0, s.name, s.name LIKE '%.fifo', s.delay, s.visibility, s.retention, s.dead_letter_queue, s.max_receives);
    END IF;
    RETURN FOUND;
END $$;

CREATE FUNCTION @restore(queue_id bigint, at bigint, next_key bigint, messages message[], memos memo[], tasks move_task[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    q state;
BEGIN
    SELECT * INTO q FROM state WHERE queue = queue_id ORDER BY version DESC LIMIT 1;
    q.now := at;
    q := @store(q, messages);
    q.next_key := next_key;
    -- A crash may have cut short the work of a new delay.
    q.delay_before := CASE WHEN q.fifo THEN next_key END;
    INSERT INTO memo SELECT q.generation, is_attempt, fingerprint, expires_at, id, keys, receives, hidden_until
    FROM unnest(memos);
    INSERT INTO move_task SELECT * FROM unnest(tasks);
    PERFORM @save(q);
END $$;
