SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA sqs_broker;
CREATE TYPE sqs_broker.candidate AS (
	ctid_ tid,
	key bigint,
	turn bigint,
	place bigint,
	line smallint,
	group_id text,
	receives integer,
	delivered_here boolean,
	size integer,
	may_have_next boolean
);
CREATE TYPE sqs_broker.change AS (
	group_id text,
	turn bigint,
	line smallint,
	place bigint,
	was "char",
	becomes "char",
	busy bigint,
	frees_group boolean
);
CREATE TYPE sqs_broker.forward AS (
	source text,
	destination text,
	is_copy boolean
);
CREATE TYPE sqs_broker.poll AS (
	most integer,
	most_if_short integer,
	visibility bigint,
	attempt bytea
);
CREATE TYPE sqs_broker.receipt AS (
	action text,
	key bigint,
	message_mark bytea,
	receives integer,
	time_mark bigint,
	timeout bigint
);
CREATE TYPE sqs_broker.sending AS (
	id uuid,
	delay bigint,
	places_behind bigint,
	fingerprint bytea,
	group_id text,
	deduplication_id text,
	digest bytea,
	extras bytea,
	body bytea
);
CREATE TYPE sqs_broker.settings AS (
	id bigint,
	name text,
	definition bytea,
	delay bigint,
	visibility bigint,
	retention bigint,
	dead_letter_queue text,
	max_receives integer
);
CREATE SEQUENCE sqs_broker.generations
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE sqs_broker.state (
    queue bigint NOT NULL,
    version bigint NOT NULL,
    generation bigint DEFAULT nextval('sqs_broker.generations'::regclass) NOT NULL,
    name text NOT NULL,
    fifo boolean NOT NULL,
    delay bigint DEFAULT 0 NOT NULL,
    visibility bigint DEFAULT 0 NOT NULL,
    retention bigint DEFAULT 0 NOT NULL,
    dead_letter_queue text,
    max_receives integer,
    next_key bigint DEFAULT 1 NOT NULL,
    visible bigint DEFAULT 0 NOT NULL,
    in_flight bigint DEFAULT 0 NOT NULL,
    delayed bigint DEFAULT 0 NOT NULL,
    first_key bigint DEFAULT 0 NOT NULL,
    retained_since bigint,
    fresh_from bigint,
    returned_from bigint,
    hidden_from bigint,
    delay_before bigint,
    tenants bigint DEFAULT 0 NOT NULL,
    busy bigint DEFAULT 0 NOT NULL,
    busy_until bigint DEFAULT 0 NOT NULL,
    awaited_by bigint,
    now bigint DEFAULT 0 NOT NULL
)
WITH (vacuum_truncate=off, autovacuum_vacuum_scale_factor='0.02');
CREATE FUNCTION sqs_broker.account(INOUT q sqs_broker.state, changes sqs_broker.change[]) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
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
        q.busy_until := q.now + 300000;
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
            q := revise(q, it.group_id, it.from_turn, it.more, it.busy);
        END LOOP;
    END IF;
END $$;
CREATE FUNCTION sqs_broker.advance(INOUT q sqs_broker.state) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF q.retained_since + q.retention <= q.now THEN
        q := expire(q);
    END IF;
    IF q.delay_before IS NOT NULL THEN
        q := apply_delay(q);
    END IF;
    -- Not before a new delay is whole, or the newest groups would get in line first.
    IF q.hidden_from <= q.now AND q.delay_before IS NULL THEN
        q := reveal(q);
    END IF;
END $$;
CREATE FUNCTION sqs_broker.announce(queue bigint) RETURNS void
    LANGUAGE sql
    RETURN pg_notify('sqs_broker'::text, (queue)::text);
CREATE FUNCTION sqs_broker.apply_delay(INOUT q sqs_broker.state) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
DECLARE
    rows tid[];
    untils bigint[];
BEGIN
    -- No delay is longer than 15 minutes, so the work ends at a message of that age.
    SELECT array_agg(ctid) FILTER (WHERE changes), array_agg(until) FILTER (WHERE changes),
        CASE WHEN count(*) = 2500 AND min(arrived_at) + 900000 > q.now THEN min(key) END
    INTO rows, untils, q.delay_before FROM (
        SELECT ctid, key, arrived_at, arrived_at + q.delay AS until,
            receives = 0 AND (line = 2 OR arrived_at + q.delay > q.now) AS changes
        FROM message WHERE generation = q.generation AND key >= q.first_key AND key < q.delay_before
        ORDER BY key DESC LIMIT 2500
    ) newest;
    q := (hide(q, rows, untils, 'delay')).q;
END $$;
CREATE TABLE sqs_broker.message (
    generation bigint NOT NULL,
    key bigint NOT NULL,
    turn bigint NOT NULL,
    place bigint NOT NULL,
    visible_at bigint NOT NULL,
    sent_at bigint NOT NULL,
    arrived_at bigint NOT NULL,
    first_received_at bigint NOT NULL,
    received_at bigint NOT NULL,
    id uuid NOT NULL,
    receives integer NOT NULL,
    line smallint NOT NULL,
    is_head boolean NOT NULL,
    delivered_here boolean NOT NULL,
    touched boolean NOT NULL,
    group_id text COLLATE pg_catalog."C",
    deduplication_id text,
    source text,
    digest bytea NOT NULL,
    extras bytea,
    body bytea NOT NULL
)
WITH (vacuum_truncate=off, autovacuum_vacuum_scale_factor='0.02');
ALTER TABLE ONLY sqs_broker.message ALTER COLUMN body SET STORAGE EXTERNAL;
CREATE FUNCTION sqs_broker.arrive(INOUT q sqs_broker.state, moving sqs_broker.message[], destination bigint, is_dead boolean, at bigint) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
DECLARE
    target state := open_queue(destination, at);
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
    target := store(target, moving);
    target.next_key := target.next_key + cardinality(moving);
    target := save(target);
    PERFORM announce(destination);
    IF destination = q.queue THEN
        q := target;
    END IF;
END $$;
CREATE TABLE sqs_broker.move_task (
    queue bigint NOT NULL,
    number bigint NOT NULL,
    id uuid NOT NULL,
    destination text,
    per_second integer,
    started_at bigint NOT NULL,
    status text NOT NULL,
    moved bigint NOT NULL,
    to_move bigint NOT NULL,
    from_key bigint NOT NULL,
    to_key bigint NOT NULL,
    paced_at bigint NOT NULL,
    paced_moved bigint NOT NULL
);
CREATE FUNCTION sqs_broker.cancel_move_task(queue_id bigint, task uuid) RETURNS sqs_broker.move_task[]
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
DECLARE
    found_ move_task[];
BEGIN
    PERFORM pg_advisory_xact_lock(queue_id);
    found_ := ARRAY(SELECT t FROM move_task t WHERE queue = queue_id AND id = task);
    UPDATE move_task SET status = 'cancelled' WHERE queue = queue_id AND id = task AND status = 'running';
    RETURN found_;
END $$;
CREATE FUNCTION sqs_broker.changed(queues bigint[], versions bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT id FROM unnest(queues, versions) it (id, known)
        WHERE known IS DISTINCT FROM (SELECT version FROM state WHERE queue = id ORDER BY version DESC LIMIT 1)
    );
END $$;
CREATE FUNCTION sqs_broker.create_queue(s sqs_broker.settings, at bigint, most bigint, obeys_cooldown boolean) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
BEGIN
    IF (SELECT count(*) FROM queue) >= most AND NOT EXISTS (SELECT FROM queue WHERE name = s.name) THEN
        RETURN 'full';
    END IF;
    IF NOT insert_queue(s) THEN
        RETURN 'exists';
    END IF;
    -- After the insert, which has waited for any deletion of that name.
    IF obeys_cooldown AND (SELECT until FROM cooldown WHERE name = s.name) > now_or(at) THEN
        DELETE FROM state WHERE queue = s.id;
        DELETE FROM queue WHERE id = s.id;
        RETURN 'cooling down';
    END IF;
    RETURN 'created';
END $$;
CREATE FUNCTION sqs_broker.dead_letter(INOUT q sqs_broker.state, rows tid[], target bigint, forwards sqs_broker.forward[], at bigint) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
DECLARE
    moving message[] := messages_at(rows);
    f forward;
    destination bigint;
BEGIN
    q := save(remove(q, rows));
    FOREACH f IN ARRAY forwards LOOP
        CONTINUE WHEN f.source <> q.dead_letter_queue;
        SELECT (open_queue(id, at)).queue INTO destination FROM queue WHERE name = f.destination;
        IF f.is_copy THEN
            q := arrive(q, moving, destination, false, at);
        ELSE
            target := coalesce(destination, target);
        END IF;
    END LOOP;
    q := arrive(q, moving, target, true, at);
END $$;
CREATE FUNCTION sqs_broker.define(s sqs_broker.settings, at bigint, is_purged boolean) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
DECLARE
    q state := advance(open_queue(s.id, at));
BEGIN
    UPDATE queue SET definition = s.definition, dead_letter_queue = s.dead_letter_queue WHERE id = s.id;
    IF is_purged THEN
        INSERT INTO garbage VALUES (q.generation, q.first_key);
        DELETE FROM state WHERE queue = q.queue AND version = q.version;
        INSERT INTO state (queue, version, name, fifo, next_key, first_key)
        VALUES (q.queue, q.version + 1, q.name, q.fifo, q.next_key, q.next_key);
        q := open_queue(s.id, at);
    ELSIF q.fifo AND q.delay <> s.delay THEN
        -- A FIFO queue's delay applies to the messages that it already holds.
        q.delay_before := q.next_key;
    END IF;
    q.delay := s.delay;
    q.visibility := s.visibility;
    q.retention := s.retention;
    q.dead_letter_queue := s.dead_letter_queue;
    q.max_receives := s.max_receives;
    PERFORM save(advance(q)), announce(s.id);
END $$;
CREATE FUNCTION sqs_broker.delete_queue(queue_id bigint, at bigint, cooldown_ms bigint) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
DECLARE
    q state := open_queue(queue_id, at);
BEGIN
    IF q.queue IS NULL THEN
        RETURN false;
    END IF;
    DELETE FROM state WHERE queue = q.queue AND version = q.version;
    DELETE FROM queue WHERE id = q.queue;
    INSERT INTO garbage VALUES (q.generation, q.first_key);
    INSERT INTO cooldown VALUES (q.name, q.now + cooldown_ms)
    ON CONFLICT (name) DO UPDATE SET until = excluded.until;
    PERFORM announce(q.queue);
    RETURN true;
END $$;
CREATE FUNCTION sqs_broker.due_expiries(at bigint) RETURNS bigint[]
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
DECLARE
    now_ bigint := now_or(at);
BEGIN
    RETURN ARRAY(SELECT queue FROM queues_now WHERE retained_since + retention <= now_ OR delay_before IS NOT NULL LIMIT 1000);
END $$;
CREATE FUNCTION sqs_broker.due_moves(at bigint) RETURNS TABLE(queue bigint, due_in bigint)
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
BEGIN
    RETURN QUERY SELECT t.queue, next_move_at(t) - now_or(at) FROM move_task t WHERE status = 'running';
END $$;
CREATE FUNCTION sqs_broker.expire(INOUT q sqs_broker.state) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
DECLARE
    cutoff bigint := q.now - q.retention;
    rows tid[] := '{}';
    it record;
BEGIN
    IF NOT q.fifo THEN
        q := remove(q, ARRAY(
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
    q := find_first_key(remove(q, rows));
    q.retained_since := least(
        (SELECT arrived_at FROM message WHERE generation = q.generation AND key = q.first_key),
        (
            SELECT sent_at FROM message
            WHERE NOT q.fifo AND generation = q.generation AND sent_at < arrived_at
                AND sent_at >= q.retained_since
            ORDER BY sent_at LIMIT 1
        ));
END $$;
CREATE FUNCTION sqs_broker.find_first_key(INOUT q sqs_broker.state) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
BEGIN
    q.first_key := coalesce((
        SELECT key FROM message WHERE generation = q.generation AND key >= q.first_key
        ORDER BY key LIMIT 1
    ), q.next_key);
END $$;
CREATE FUNCTION sqs_broker.find_queues(names text[]) RETURNS bytea[]
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    RETURN ARRAY(SELECT (SELECT definition FROM sqs_broker.queue WHERE name = it COLLATE "C") FROM unnest(names) it);
END $$;
CREATE FUNCTION sqs_broker.hide(INOUT q sqs_broker.state, rows tid[], untils bigint[], why text, OUT messages sqs_broker.message[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    is_receive boolean := why = 'receive';
    is_shown boolean := why IN ('receive', 'repeat');
    is_undone boolean := why = 'give back';
    -- On a standard queue that allows more, a third receive sends a message to the back.
    goes_back boolean := is_receive AND NOT q.fifo AND q.max_receives > 3;
    changes change[];
BEGIN
    IF goes_back THEN
        goes_back := EXISTS (SELECT FROM queue WHERE name = q.dead_letter_queue);
    END IF;
    WITH hidden AS (
        UPDATE message m SET
            line = 2, place = it.until, visible_at = it.until,
            turn = CASE WHEN goes_back AND m.receives >= 2 THEN q.next_key ELSE m.turn END,
            receives = m.receives + is_receive::integer - is_undone::integer,
            first_received_at = CASE WHEN is_receive AND m.receives = 0 THEN q.now ELSE m.first_received_at END,
            received_at = CASE WHEN is_receive THEN q.now ELSE m.received_at END,
            delivered_here = CASE WHEN is_undone THEN m.receives > 1 AND m.source IS NULL ELSE why <> 'delay' END,
            touched = why = 'change'
        FROM unnest(rows, untils) it (ctid_, until), LATERAL (
            SELECT phase(line, delivered_here) FROM message WHERE ctid = it.ctid_ LIMIT 1
        ) was
        WHERE m.ctid = it.ctid_
        RETURNING CASE WHEN is_shown THEN m END AS message,
            (m.group_id, m.turn, m.line, m.place, was.phase, phase(m.line, m.delivered_here), NULL, false)::change AS change
    )
    SELECT array_agg(hidden.message) FILTER (WHERE is_shown), array_agg(change) INTO messages, changes FROM hidden;
    q := account(q, changes);
END $$;
CREATE FUNCTION sqs_broker.insert_queue(s sqs_broker.settings) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
BEGIN
    INSERT INTO queue VALUES (s.id, s.name, s.dead_letter_queue, s.definition) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        INSERT INTO state (queue, version, name, fifo, delay, visibility, retention, dead_letter_queue, max_receives)
        VALUES (s.id, 0, s.name, s.name LIKE '%.fifo', s.delay, s.visibility, s.retention, s.dead_letter_queue, s.max_receives);
    END IF;
    RETURN FOUND;
END $$;
CREATE FUNCTION sqs_broker.is_behind(q sqs_broker.state) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (((((q).retained_since + (q).retention) <= (q).now) OR ((q).delay_before IS NOT NULL)) IS TRUE);
CREATE FUNCTION sqs_broker.list_queues(prefix text, after text, most bigint) RETURNS text[]
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
BEGIN
    -- Every character of a name comes before the tilde.
    RETURN ARRAY(
        SELECT name FROM queue WHERE name >= prefix AND name < prefix || '~' AND name > after
        ORDER BY name LIMIT most
    );
END $$;
CREATE FUNCTION sqs_broker.list_sources(target text, after text, most bigint) RETURNS text[]
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT name FROM queue WHERE dead_letter_queue = target AND name > after ORDER BY name LIMIT most
    );
END $$;
CREATE FUNCTION sqs_broker.lock_definition(queue_id bigint, at bigint, OUT definition bytea, OUT now bigint) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
BEGIN
    now := (open_queue(queue_id, at)).now;
    SELECT queue.definition INTO definition FROM queue WHERE id = queue_id;
END $$;
CREATE FUNCTION sqs_broker.messages_at(rows tid[]) RETURNS sqs_broker.message[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY(SELECT (SELECT m FROM message m WHERE ctid = it) FROM unnest(rows) it);
END $$;
CREATE FUNCTION sqs_broker.move_tasks(queue_id bigint) RETURNS sqs_broker.move_task[]
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
BEGIN
    RETURN ARRAY(SELECT t FROM move_task t WHERE queue = queue_id ORDER BY number DESC);
END $$;
CREATE FUNCTION sqs_broker.move_turn(queue_id bigint, at bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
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
    IF NOT FOUND OR next_move_at(t) > now_or(at) THEN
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
    q := open_queue(queue_id, at);
    SELECT * INTO t FROM move_task WHERE queue = queue_id AND status = 'running';
    IF NOT FOUND THEN
        RETURN;
    END IF;
    q := advance(q);
    -- What has expired must not be moved, and so made new.
    IF is_behind(q) THEN
        PERFORM save(q);
        RETURN;
    END IF;
    -- A task does not make up for the time when no node ran.
    IF at IS NULL AND next_move_at(t) < q.now - 10000 THEN
        t.paced_at := q.now;
        t.paced_moved := t.moved;
    END IF;
    FOR it IN
        SELECT ctid, key, source, visible_at, received_at, row_number() OVER () AS number FROM (
            SELECT ctid, * FROM message WHERE generation = q.generation AND key >= t.from_key AND key < t.to_key
            ORDER BY key LIMIT 101
        ) next
    LOOP
        is_at_end := false;
        EXIT WHEN it.number > 100 OR next_move_at(t) > q.now;
        -- One that was received and given back since the start is still the task's.
        IF it.visible_at <= q.now AND (it.visible_at <= t.started_at OR it.received_at > t.started_at) THEN
            SELECT id INTO destination FROM queue WHERE name = coalesce(t.destination, it.source);
            t.status := CASE
                WHEN next_move_at(t) > t.started_at + 36 * 3600000 THEN 'out of time'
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
        q := transfer(q, ARRAY(
            SELECT (SELECT ctid FROM message WHERE generation = q.generation AND key = moving) FROM unnest(it.keys) moving
        ), it.to_, at);
    END LOOP;
    PERFORM save(q);
    UPDATE move_task SET (status, moved, from_key, paced_at, paced_moved)
        = (t.status, t.moved, t.from_key, t.paced_at, t.paced_moved)
    WHERE queue = queue_id AND number = t.number;
END $$;
CREATE FUNCTION sqs_broker.next_fair(q sqs_broker.state) RETURNS sqs_broker.candidate
    LANGUAGE plpgsql
    AS $$
DECLARE
    t tenant;
    plain candidate;
    offered candidate;
BEGIN
    SELECT ctid_, key, turn, place, line, group_id, receives, delivered_here, size INTO plain FROM (
        (SELECT * FROM candidates WHERE generation = q.generation AND line = 0 AND place >= q.fresh_from ORDER BY place, key)
        UNION ALL
        (SELECT * FROM candidates WHERE generation = q.generation AND line = 1 AND place >= q.returned_from ORDER BY place, key)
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
    FROM candidates WHERE generation = q.generation AND group_id = t.group_id AND turn >= t.offer AND line = 3
    ORDER BY turn, key LIMIT 1;
    RETURN offered;
END $$;
CREATE FUNCTION sqs_broker.next_move_at(t sqs_broker.move_task) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN ((t).paced_at + COALESCE((((((((t).moved - (t).paced_moved) + 1) * 1000) + (t).per_second) - 1) / (t).per_second), (0)::bigint));
CREATE FUNCTION sqs_broker.now_or(at bigint) RETURNS bigint
    LANGUAGE sql
    RETURN COALESCE(at, (floor((EXTRACT(epoch FROM clock_timestamp()) * (1000)::numeric)))::bigint);
CREATE FUNCTION sqs_broker.open_queue(id bigint, at bigint, OUT q sqs_broker.state) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(id);
    -- In a statement of its own, whose snapshot shows what the lock's last holder did.
    SELECT * INTO q FROM state WHERE queue = id ORDER BY version DESC LIMIT 1;
    q.now := now_or(at);
END $$;
CREATE FUNCTION sqs_broker.peek(queue_id bigint, from_key bigint, most bigint) RETURNS sqs_broker.message[]
    LANGUAGE plpgsql STABLE
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
DECLARE
    q state;
BEGIN
    SELECT * INTO q FROM state WHERE queue = queue_id ORDER BY version DESC LIMIT 1;
    RETURN ARRAY(
        SELECT m FROM message m WHERE generation = q.generation AND key >= greatest(from_key, q.first_key)
        ORDER BY key LIMIT most
    );
END $$;
CREATE FUNCTION sqs_broker.phase(line smallint, delivered_here boolean) RETURNS "char"
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (line <> 2) THEN 'v'::"char" WHEN delivered_here THEN 'f'::"char" ELSE 'd'::"char" END;
CREATE FUNCTION sqs_broker.receive(INOUT q sqs_broker.state, polls sqs_broker.poll[], forwards sqs_broker.forward[], at bigint, OUT counts integer[], OUT messages sqs_broker.message[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    is_fair boolean := q.tenants > 0;
    lines CURSOR FOR SELECT ctid_, key, turn, place, line, group_id, receives, delivered_here, size, q.fifo AND (
        SELECT true FROM message WHERE generation = q.generation AND group_id = lines.group_id AND turn > lines.turn
        ORDER BY turn, key LIMIT 1
    ) FROM (
        (SELECT * FROM candidates WHERE generation = q.generation AND line = 0 AND place >= q.fresh_from ORDER BY place, key)
        UNION ALL
        (SELECT * FROM candidates WHERE generation = q.generation AND line = 1 AND place >= q.returned_from ORDER BY place, key)
    ) lines ORDER BY place, key;
    p poll;
    m candidate;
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
            q := revise(q, noisy_tenant, NULL, 0, NULL);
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
            done := repeat_attempt(q, p.attempt, until);
            IF done.count IS NOT NULL THEN
                q := done.q;
                counts := counts || done.count;
                messages := messages || done.messages;
                EXIT;
            END IF;
            keys := '{}';
            receives_ := '{}';
        END IF;
        most := least(p.most, 120000 - q.in_flight - cardinality(taken), CASE WHEN q.visible < 1000 THEN p.most_if_short END);
        count := CASE WHEN most > 0 THEN 0 ELSE -2 END;
        m := NULL;
        WHILE count BETWEEN 0 AND most - 1 AND NOT is_empty AND dead_letters < 1000 LOOP
            IF m.may_have_next THEN
                SELECT ctid_, key, turn, place, line, group_id, receives, delivered_here, size, true INTO m
                FROM candidates WHERE generation = q.generation AND group_id = m.group_id AND turn > m.turn
                ORDER BY turn, key LIMIT 1;
            END IF;
            IF is_fair THEN
                m := next_fair(q);
            ELSIF m.line IS DISTINCT FROM 3 THEN
                FETCH lines INTO m;
            END IF;
            is_empty := m.key IS NULL;
            EXIT WHEN is_empty;
            IF m.line < 2 THEN
                q.fresh_from := q.fresh_from + greatest(m.place - q.fresh_from, 0);
                q.returned_from := q.returned_from + greatest(m.place - q.returned_from, 0);
            END IF;
            IF m.delivered_here AND m.receives >= q.max_receives AND target IS NULL THEN
                -- Locked before it counts as there. With none, messages stay however often they come.
                SELECT (open_queue(id, at)).queue INTO target FROM queue WHERE name = q.dead_letter_queue;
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
                q := dead_letter(q, spent, target, forwards, at);
                spent := '{}';
            ELSIF is_fair THEN
                done := hide(q, taken, untils, 'receive');
                q := done.q;
                messages := messages || done.messages;
                taken := '{}';
                untils := '{}';
            END IF;
        END LOOP;
        EXIT WHEN count = 0 AND dead_letters >= 1000;
        counts := counts || count;
        IF p.attempt IS NOT NULL AND count > 0 THEN
            INSERT INTO memo VALUES (q.generation, true, p.attempt, q.now + 300000, NULL, keys, receives_, until)
            ON CONFLICT (generation, is_attempt, fingerprint) DO UPDATE SET
                expires_at = excluded.expires_at, keys = excluded.keys, receives = excluded.receives, hidden_until = until;
        END IF;
        -- The next poll could have these too, once they are back in line.
        EXIT WHEN count > 0 AND until <= q.now;
    END LOOP;
    IF cardinality(taken) > 0 THEN
        done := hide(q, taken, untils, 'receive');
        q := done.q;
        messages := messages || done.messages;
    END IF;
    IF cardinality(spent) > 0 THEN
        q := dead_letter(q, spent, target, forwards, at);
    END IF;
END $$;
CREATE FUNCTION sqs_broker.receive_at_once(INOUT q sqs_broker.state, polls sqs_broker.poll[], OUT counts integer[], OUT messages sqs_broker.message[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    wanted integer := 0;
    next record;
    hidden record;
    p poll;
    count integer;
    untils bigint[] := '{}';
BEGIN
    FOREACH p IN ARRAY polls LOOP
        IF p.most_if_short IS NOT NULL OR coalesce(p.visibility, q.visibility) = 0 THEN
            RETURN;
        END IF;
        wanted := wanted + p.most;
    END LOOP;
    SELECT array_agg(ctid_) AS rows, max(place) AS place, sum(size) AS bytes,
        bool_or(delivered_here AND receives >= q.max_receives) AS has_spent
    INTO next FROM (
        SELECT * FROM (
            (SELECT * FROM candidates WHERE generation = q.generation AND line = 0 AND place >= q.fresh_from ORDER BY place, key)
            UNION ALL
            (SELECT * FROM candidates WHERE generation = q.generation AND line = 1 AND place >= q.returned_from ORDER BY place, key)
        ) lines ORDER BY place, key LIMIT wanted
    ) first;
    IF next.rows IS NULL OR next.has_spent OR next.bytes > 16777216 OR q.in_flight + wanted > 120000 THEN
        RETURN;
    END IF;
    FOREACH p IN ARRAY polls LOOP
        count := least(p.most, cardinality(next.rows) - cardinality(untils));
        counts := counts || count;
        untils := untils || array_fill(q.now + coalesce(p.visibility, q.visibility), ARRAY[count]);
    END LOOP;
    q.fresh_from := q.fresh_from + greatest(next.place - q.fresh_from, 0);
    q.returned_from := q.returned_from + greatest(next.place - q.returned_from, 0);
    hidden := hide(q, next.rows, untils, 'receive');
    q := hidden.q;
    messages := hidden.messages;
END $$;
CREATE FUNCTION sqs_broker.remove(INOUT q sqs_broker.state, rows tid[]) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
DECLARE
    changes change[];
BEGIN
    WITH removed AS (
        DELETE FROM message WHERE ctid = ANY(rows)
        RETURNING (
            group_id, turn, NULL, NULL, phase(line, delivered_here), NULL,
            CASE WHEN line = 2 AND delivered_here THEN greatest(least(q.now, visible_at) - received_at, 0) END,
            is_head
        )::change AS change
    )
    SELECT array_agg(change) INTO changes FROM removed;
    q := account(q, changes);
END $$;
CREATE FUNCTION sqs_broker.repeat_attempt(INOUT q sqs_broker.state, attempt bytea, until bigint, OUT count integer, OUT messages sqs_broker.message[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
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
        done := hide(q, rows, array_fill(until, ARRAY[count]), 'repeat');
        q := done.q;
        messages := done.messages;
        UPDATE memo SET hidden_until = until WHERE generation = q.generation AND is_attempt AND fingerprint = attempt;
    END IF;
END $$;
CREATE TABLE sqs_broker.memo (
    generation bigint NOT NULL,
    is_attempt boolean NOT NULL,
    fingerprint bytea NOT NULL,
    expires_at bigint NOT NULL,
    id uuid,
    keys bigint[] NOT NULL,
    receives integer[],
    hidden_until bigint
)
WITH (vacuum_truncate=off);
CREATE FUNCTION sqs_broker.restore(queue_id bigint, at bigint, next_key bigint, messages sqs_broker.message[], memos sqs_broker.memo[], tasks sqs_broker.move_task[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
DECLARE
    q state;
BEGIN
    SELECT * INTO q FROM state WHERE queue = queue_id ORDER BY version DESC LIMIT 1;
    q.now := at;
    q := store(q, messages);
    q.next_key := next_key;
    -- A crash may have cut short the work of a new delay.
    q.delay_before := CASE WHEN q.fifo THEN next_key END;
    INSERT INTO memo SELECT q.generation, is_attempt, fingerprint, expires_at, id, keys, receives, hidden_until
    FROM unnest(memos);
    INSERT INTO move_task SELECT * FROM unnest(tasks);
    PERFORM save(q);
END $$;
CREATE FUNCTION sqs_broker.reveal(INOUT q sqs_broker.state) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
DECLARE
    changes change[];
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
            m.group_id, m.turn, m.line, m.place, phase(2::smallint, m.delivered_here), 'v',
            CASE WHEN m.delivered_here THEN greatest(m.visible_at - m.received_at, 0) END, false
        )::change AS change
    )
    SELECT array_agg(change) INTO changes FROM revealed;
    -- It looks only so far ahead, since the rest of the line may be all dead rows.
    q.hidden_from := coalesce((
        SELECT place FROM message
        WHERE generation = q.generation AND line = 2 AND place BETWEEN q.hidden_from AND q.now + 5000
        ORDER BY place, key LIMIT 1
    ), q.now + 5000);
    q := account(q, changes);
END $$;
CREATE FUNCTION sqs_broker.revise(INOUT q sqs_broker.state, tenant_id text, from_turn bigint, more bigint, spent bigint) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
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
        t.in_flight * 10 > q.in_flight AND (t.noisy OR t.in_flight >= 30)
        OR t.busy * 10 > q.busy AND (t.noisy OR t.busy >= 30000));
    IF t.offer IS NOT NULL OR t.in_flight > 0 THEN
        INSERT INTO tenant VALUES (t.*);
        q.tenants := q.tenants + 1;
    END IF;
END $$;
CREATE FUNCTION sqs_broker.save(INOUT q sqs_broker.state) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM state WHERE queue = q.queue AND version = q.version;
    q.version := q.version + 1;
    INSERT INTO state VALUES (q.*);
END $$;
CREATE FUNCTION sqs_broker.send(INOUT q sqs_broker.state, sends sqs_broker.sending[], OUT ids uuid[], OUT keys bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    new sending[] := sends;
    it sending;
    known memo;
    remembered tid[];
BEGIN
    -- Duplicates are rare, so all are first taken to be new.
    IF q.fifo THEN
        WITH inserted AS (
            INSERT INTO memo SELECT q.generation, false, fingerprint, q.now + 300000, id, ARRAY[q.next_key + ordinality - 1]
            FROM unnest(sends) WITH ORDINALITY ON CONFLICT DO NOTHING RETURNING ctid
        )
        SELECT coalesce(array_agg(ctid), '{}') INTO remembered FROM inserted;
    END IF;
    IF cardinality(remembered) < cardinality(sends) THEN
        DELETE FROM memo WHERE ctid = ANY(remembered);
        new := '{}';
        FOREACH it IN ARRAY sends LOOP
            INSERT INTO memo VALUES (
                q.generation, false, it.fingerprint, q.now + 300000, it.id, ARRAY[q.next_key + cardinality(new)]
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
    q := store(q, ARRAY(
        SELECT (
            0, q.next_key + ordinality - 1, q.next_key + ordinality - 1 + places_behind, 0,
            q.now + coalesce(delay, q.delay), q.now, q.now, 0, q.now, id, 0, 0, false, false, false,
            group_id, deduplication_id, NULL, digest, extras, body
        )::message
        FROM unnest(new) WITH ORDINALITY
    ));
    q.next_key := q.next_key + cardinality(new);
END $$;
CREATE FUNCTION sqs_broker.settle(INOUT q sqs_broker.state, receipts sqs_broker.receipt[], OUT refusals text[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    deleted tid[];
    others receipt[];
    it receipt;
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
        WHEN r.action = 'change' AND greatest(q.now - m.received_at, 1) + r.timeout > 43200000 THEN 'too long'
    END) verdict (refusal);
    IF others IS NOT NULL THEN
        -- One by one, since two may name the same message. That moves its row.
        FOREACH it IN ARRAY others LOOP
            q := (hide(
                q,
                ARRAY(SELECT ctid FROM message WHERE generation = q.generation AND key = it.key AND ctid <> ALL(coalesce(deleted, '{}'))),
                ARRAY[q.now + it.timeout], it.action
            )).q;
        END LOOP;
    END IF;
    IF deleted IS NOT NULL THEN
        q := remove(q, deleted);
    END IF;
END $$;
CREATE FUNCTION sqs_broker.start_move_task(queue_id bigint, task uuid, destination text, per_second integer, at bigint) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
DECLARE
    q state := open_queue(queue_id, at);
    latest move_task;
BEGIN
    SELECT * INTO latest FROM move_task WHERE queue = queue_id ORDER BY number DESC LIMIT 1;
    IF q.queue IS NULL OR latest.status = 'running' THEN
        RETURN CASE WHEN q.queue IS NOT NULL THEN false END;
    END IF;
    q := save(advance(q));
    INSERT INTO move_task VALUES (
        queue_id, coalesce(latest.number, 0) + 1, task, destination, per_second, q.now,
        CASE WHEN q.visible = 0 THEN 'completed' ELSE 'running' END, 0, q.visible, q.first_key, q.next_key, q.now, 0
    );
    DELETE FROM move_task WHERE queue = queue_id AND number <= latest.number - 9;
    RETURN true;
END $$;
CREATE FUNCTION sqs_broker.step(queue_id bigint, at bigint, node bigint, sends sqs_broker.sending[], receipts sqs_broker.receipt[], polls sqs_broker.poll[], will_park boolean, forwards sqs_broker.forward[], OUT version bigint, OUT next_key bigint, OUT ids uuid[], OUT keys bigint[], OUT refusals text[], OUT counts integer[], OUT messages sqs_broker.message[], OUT visible bigint, OUT in_flight bigint, OUT delayed bigint, OUT due_in bigint, OUT is_news boolean) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
DECLARE
    before state := open_queue(queue_id, at);
    q state := before;
    sent record;
    settled record;
    received record;
BEGIN
    IF q.queue IS NULL THEN
        RETURN;
    END IF;
    q := advance(q);
    next_key := q.next_key;
    IF cardinality(sends) > 0 THEN
        sent := send(q, sends);
        q := sent.q;
        ids := sent.ids;
        keys := sent.keys;
    END IF;
    IF cardinality(receipts) > 0 THEN
        settled := settle(q, receipts);
        q := advance(settled.q);
        refusals := settled.refusals;
    END IF;
    IF cardinality(polls) > 0 AND NOT is_behind(q) THEN
        IF NOT q.fifo AND q.tenants = 0 AND q.visible > 0 THEN
            received := receive_at_once(q, polls);
            counts := received.counts;
        END IF;
        IF counts IS NULL THEN
            received := receive(q, polls, forwards, at);
        END IF;
        q := advance(received.q);
        counts := received.counts;
        messages := received.messages;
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
        q := save(CASE WHEN q.version % 64 = 0 THEN find_first_key(q) ELSE q END);
    END IF;
    version := q.version;
    visible := q.visible;
    in_flight := q.in_flight;
    delayed := q.delayed;
    due_in := CASE WHEN is_behind(q) THEN 0 ELSE least(q.hidden_from, q.retained_since + q.retention) - q.now END;
END $$;
CREATE FUNCTION sqs_broker.store(INOUT q sqs_broker.state, messages sqs_broker.message[]) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
DECLARE
    heads bigint[] := '{}';
    changes change[];
    since bigint;
BEGIN
    IF q.fifo THEN
        q := find_first_key(q);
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
            (group_id, turn, line, place, NULL, phase(line, delivered_here), NULL, false)::change AS change,
            CASE WHEN q.fifo THEN arrived_at ELSE sent_at END AS retained_since
    )
    SELECT array_agg(change), min(retained_since) INTO changes, since FROM stored;
    q.retained_since := least(q.retained_since, since);
    q := account(q, changes);
END $$;
CREATE FUNCTION sqs_broker.summaries(from_name text, most bigint, at bigint) RETURNS TABLE(name text, visible bigint, in_flight bigint, delayed bigint, oldest_age bigint, dead_letter_queue text)
    LANGUAGE plpgsql STABLE
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
BEGIN
    RETURN QUERY SELECT page.name::text COLLATE "default", it.*, page.dead_letter_queue COLLATE "default" FROM (
        SELECT id, queue.name, queue.dead_letter_queue FROM queue WHERE queue.name >= from_name ORDER BY queue.name LIMIT most
    ) page, summarise((SELECT state FROM state WHERE state.queue = page.id ORDER BY version DESC LIMIT 1), at) it;
END $$;
CREATE FUNCTION sqs_broker.summarise(q sqs_broker.state, at bigint, OUT visible bigint, OUT in_flight bigint, OUT delayed bigint, OUT oldest_age bigint) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    now bigint := now_or(at);
BEGIN
    SELECT q.visible + count(*), q.in_flight - count(*) FILTER (WHERE delivered_here),
        q.delayed - count(*) FILTER (WHERE NOT delivered_here)
    INTO visible, in_flight, delayed FROM (
        SELECT delivered_here FROM message
        WHERE generation = q.generation AND line = 2 AND place BETWEEN q.hidden_from AND now
        ORDER BY place, key LIMIT 120000
    ) due;
    SELECT now - arrived_at INTO oldest_age FROM message
    WHERE q.visible + q.in_flight + q.delayed > 0 AND generation = q.generation AND key >= q.first_key
    ORDER BY key LIMIT 1;
END $$;
CREATE FUNCTION sqs_broker.take_out(queue_id bigint, message_key bigint, message_id uuid, destination bigint, at bigint) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
DECLARE
    -- Locked first, as in a move task.
    target state := open_queue(destination, at);
    q state := open_queue(queue_id, at);
    rows tid[];
BEGIN
    IF q.queue IS NULL OR target.queue IS DISTINCT FROM destination THEN
        RETURN NULL;
    END IF;
    q := advance(q);
    rows := ARRAY(SELECT ctid FROM message WHERE generation = q.generation AND key = message_key AND id = message_id);
    IF cardinality(rows) > 0 THEN
        q := CASE WHEN destination IS NULL THEN remove(q, rows) ELSE transfer(q, rows, destination, at) END;
    END IF;
    -- A FIFO group may have a new head.
    PERFORM save(q), announce(queue_id);
    RETURN cardinality(rows) > 0;
END $$;
CREATE FUNCTION sqs_broker.tidy(at bigint) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'sqs_broker', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_material TO 'off'
    AS $$
DECLARE
    now_ bigint := now_or(at);
    old garbage;
    last_key bigint;
    count bigint;
BEGIN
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
CREATE FUNCTION sqs_broker.transfer(INOUT q sqs_broker.state, rows tid[], destination bigint, at bigint) RETURNS sqs_broker.state
    LANGUAGE plpgsql
    AS $$
DECLARE
    moving message[] := messages_at(rows);
BEGIN
    q := arrive(save(remove(q, rows)), moving, destination, false, at);
END $$;
CREATE VIEW sqs_broker.candidates AS
 SELECT message.generation,
    message.ctid AS ctid_,
    message.key,
    message.turn,
    message.place,
    message.line,
    message.group_id,
    message.receives,
    message.delivered_here,
    (octet_length(message.body) + COALESCE(octet_length(message.extras), 0)) AS size
   FROM sqs_broker.message;
CREATE TABLE sqs_broker.cooldown (
    name text NOT NULL COLLATE pg_catalog."C",
    until bigint NOT NULL
);
CREATE TABLE sqs_broker.garbage (
    generation bigint NOT NULL,
    from_key bigint NOT NULL
);
CREATE TABLE sqs_broker.imported (
    queue bigint NOT NULL
);
CREATE TABLE sqs_broker.queue (
    id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    dead_letter_queue text COLLATE pg_catalog."C",
    definition bytea NOT NULL
);
CREATE VIEW sqs_broker.queues_now AS
 SELECT latest.queue,
    latest.version,
    latest.generation,
    latest.name,
    latest.fifo,
    latest.delay,
    latest.visibility,
    latest.retention,
    latest.dead_letter_queue,
    latest.max_receives,
    latest.next_key,
    latest.visible,
    latest.in_flight,
    latest.delayed,
    latest.first_key,
    latest.retained_since,
    latest.fresh_from,
    latest.returned_from,
    latest.hidden_from,
    latest.delay_before,
    latest.tenants,
    latest.busy,
    latest.busy_until,
    latest.awaited_by,
    latest.now
   FROM sqs_broker.queue,
    LATERAL ( SELECT state.queue,
            state.version,
            state.generation,
            state.name,
            state.fifo,
            state.delay,
            state.visibility,
            state.retention,
            state.dead_letter_queue,
            state.max_receives,
            state.next_key,
            state.visible,
            state.in_flight,
            state.delayed,
            state.first_key,
            state.retained_since,
            state.fresh_from,
            state.returned_from,
            state.hidden_from,
            state.delay_before,
            state.tenants,
            state.busy,
            state.busy_until,
            state.awaited_by,
            state.now
           FROM sqs_broker.state
          WHERE (state.queue = queue.id)
          ORDER BY state.version DESC
         LIMIT 1) latest;
CREATE TABLE sqs_broker.tenant (
    generation bigint NOT NULL,
    group_id text NOT NULL COLLATE pg_catalog."C",
    offer bigint,
    in_flight bigint NOT NULL,
    busy bigint NOT NULL,
    busy_until bigint NOT NULL,
    noisy boolean NOT NULL
)
WITH (vacuum_truncate=off);
CREATE SEQUENCE sqs_broker.tickets
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE sqs_broker.version (
    number integer
);
INSERT INTO sqs_broker.cooldown VALUES ('gone', 1798607390860);
INSERT INTO sqs_broker.garbage VALUES (3, 0);
INSERT INTO sqs_broker.garbage VALUES (2, 1);
INSERT INTO sqs_broker.memo VALUES (5, false, '\x6667e5bcd6d80da03cfb87a916d37ab6', 1798607630916, 'f51fcc5b-8e21-4fff-a42d-e7443c05c7d3', '{1}', NULL, NULL);
INSERT INTO sqs_broker.memo VALUES (5, false, '\x26e717cb84d4359f6d56511ee7bc013e', 1798607630920, 'ab2716cd-6791-4b10-bc05-226d91744b93', '{2}', NULL, NULL);
INSERT INTO sqs_broker.memo VALUES (5, false, '\x4f61bb28f08f4d69c8795113d4d6e661', 1798607630922, '34f346d6-4a1a-4d8a-b165-bd00d5a4a0c7', '{3}', NULL, NULL);
INSERT INTO sqs_broker.memo VALUES (5, true, '\x6ddebeddf46833f7c3853c6b7650267b', 1798607630924, NULL, '{1}', '{1}', 1798607930924);
INSERT INTO sqs_broker.message VALUES (1, 1, 1, 1, 1798607330892, 1798607330871, 1798607330892, 1798607330880, 1798607330880, '69b3575e-ac33-4c40-b9f8-e681dcef9d9e', 1, 0, false, false, false, NULL, NULL, 'jobs', '\x99247bca0d4f90dcc8d9f290b0ee5e48', NULL, '\x646561642031');
INSERT INTO sqs_broker.message VALUES (1, 2, 2, 2, 1798607330901, 1798607330896, 1798607330901, 1798607330898, 1798607330898, '45e17a3d-99d0-4c79-8a19-8659d06cd778', 1, 0, false, false, false, NULL, NULL, 'jobs', '\x1bd511808623411274077462135ebba0', NULL, '\x646561642032');
INSERT INTO sqs_broker.message VALUES (4, 3, 3, 1798607930906, 1798607930906, 1798607330903, 1798607330903, 1798607330906, 1798607330906, '3879cfe4-234f-4e1f-83f5-2acfa03765ce', 1, 2, false, true, false, NULL, NULL, NULL, '\xd22947187129371015bb584422afc0df', NULL, '\x696e20666c69676874');
INSERT INTO sqs_broker.message VALUES (4, 4, 4, 1798607630908, 1798607630908, 1798607330908, 1798607330908, 0, 1798607330908, '8d87af4e-0a5f-42c0-b911-c431f2b54220', 0, 2, false, false, false, NULL, NULL, NULL, '\xf5e0a640e01c53954396b55beeb29ab9', NULL, '\x64656c61796564');
INSERT INTO sqs_broker.message VALUES (4, 5, 5, 5, 1798607330911, 1798607330911, 1798607330911, 0, 1798607330911, '83164bc3-e258-4ee6-aed9-050bf78f3524', 0, 3, false, false, false, 'tenant', NULL, NULL, '\x46cf0e59759c9b7f1112ca4b174343ef', '\x0201619703537472696e672ec3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a9c3a900017601620642696e617279010200ff010f6e6f20747261636520686561646572', '\x76697369626c65');
INSERT INTO sqs_broker.message VALUES (5, 2, 2, 2, 1798607330920, 1798607330920, 1798607330920, 0, 1798607330920, 'ab2716cd-6791-4b10-bc05-226d91744b93', 0, 3, false, false, false, 'a', '2c3a4249d77070058649dbd822dcaf7957586fce428cfb2ca88b94741eda8b07', NULL, '\x693a9fdd4c2fd0700968fba0d07ff3c0', NULL, '\x6132');
INSERT INTO sqs_broker.message VALUES (5, 3, 3, 2, 1798607330922, 1798607330922, 1798607330922, 0, 1798607330922, '34f346d6-4a1a-4d8a-b165-bd00d5a4a0c7', 0, 0, true, false, false, 'b', '7dc96f776c8423e57a2785489a3f9c43fb6e756876d6ad9a9cac4aa4e72ec193', NULL, '\xedbab45572c72a5d9440b40bcc0500c0', NULL, '\x6231');
INSERT INTO sqs_broker.message VALUES (5, 1, 1, 1798607930924, 1798607930924, 1798607330916, 1798607330916, 1798607330924, 1798607330924, 'f51fcc5b-8e21-4fff-a42d-e7443c05c7d3', 1, 2, true, true, false, 'a', 'f55ff16f66f43360266b95db6f8fec01d76031054306ae4a4b380598f6cfd114', NULL, '\x8a8bb7cd343aa2ad99b7d762030857a2', NULL, '\x6131');
INSERT INTO sqs_broker.message VALUES (6, 2, 2, 2, 1798607330934, 1798607330934, 1798607330934, 0, 1798607330934, '91a8688e-1fa0-4ad4-8247-afbbda691b63', 0, 0, false, false, false, NULL, NULL, NULL, '\xc4ca4238a0b923820dcc509a6f75849b', NULL, '\x31');
INSERT INTO sqs_broker.message VALUES (6, 3, 3, 3, 1798607330936, 1798607330936, 1798607330936, 0, 1798607330936, '78373a71-fefc-48ce-a3c8-d02f93b93d0a', 0, 0, false, false, false, NULL, NULL, NULL, '\xc81e728d9d4c2f636f067f89cc14862c', NULL, '\x32');
INSERT INTO sqs_broker.message VALUES (6, 4, 4, 4, 1798607330938, 1798607330938, 1798607330938, 0, 1798607330938, '106cadc4-051a-4225-9b38-20e4b7e95aa8', 0, 0, false, false, false, NULL, NULL, NULL, '\xeccbc87e4b5ce2fe28308fd9f2a7baf3', NULL, '\x33');
INSERT INTO sqs_broker.message VALUES (6, 5, 5, 5, 1798607330940, 1798607330940, 1798607330940, 0, 1798607330940, '2d222d9d-8072-435b-b5fe-936ed61c055d', 0, 0, false, false, false, NULL, NULL, NULL, '\xa87ff679a2f3e71d9181a67b7542122c', NULL, '\x34');
INSERT INTO sqs_broker.message VALUES (6, 6, 6, 6, 1798607330942, 1798607330942, 1798607330942, 0, 1798607330942, 'dc08f4b1-eb7c-43c2-b425-ecc8eeb2b278', 0, 0, false, false, false, NULL, NULL, NULL, '\xe4da3b7fbbce2345d7772b0674a318d5', NULL, '\x35');
INSERT INTO sqs_broker.message VALUES (6, 7, 7, 7, 1798607330944, 1798607330944, 1798607330944, 0, 1798607330944, '3b98cecc-722a-4593-aadb-639dcfce3d04', 0, 0, false, false, false, NULL, NULL, NULL, '\x1679091c5a880faf6fb5e6087eb1b2dc', NULL, '\x36');
INSERT INTO sqs_broker.message VALUES (6, 8, 8, 8, 1798607330946, 1798607330946, 1798607330946, 0, 1798607330946, '8e830bf8-3cdc-47c7-b836-62619ff29313', 0, 0, false, false, false, NULL, NULL, NULL, '\x8f14e45fceea167a5a36dedd4bea2543', NULL, '\x37');
INSERT INTO sqs_broker.message VALUES (7, 1, 1, 1, 1798607331955, 1798607331955, 1798607331955, 0, 1798607331955, '32e11691-1b10-4e15-b213-e2b846f47ece', 0, 0, false, false, false, NULL, NULL, NULL, '\xcfcd208495d565ef66e7dff9f98764da', NULL, '\x30');
INSERT INTO sqs_broker.message VALUES (2, 1, 1, 1, 1798607332454, 1798607332454, 1798607332454, 0, 1798607332454, '64843cfb-28bd-4364-a9be-005b511b8f5e', 0, 0, false, false, false, NULL, NULL, NULL, '\x60d8da88d3c460863209921056ecab90', NULL, '\x707572676564');
INSERT INTO sqs_broker.message VALUES (8, 2, 2, 2, 1798607332462, 1798607332462, 1798607332462, 0, 1798607332462, '4e1809de-fdd1-4f31-9e9f-442c35b129c6', 0, 0, false, false, false, NULL, NULL, NULL, '\x5f660bf082fce89b4daec6d432dc513a', NULL, '\x616674657220746865207075726765');
INSERT INTO sqs_broker.move_task VALUES (-6980016485753492025, 1, '899784fa-6667-4c66-b4ea-a3be554c7e17', 'moved', 1, 1798607330951, 'running', 1, 8, 2, 9, 1798607330951, 0);
INSERT INTO sqs_broker.queue VALUES (-5741428194292579763, 'dead', NULL, '\xcd849dbea0af96a9b001046465616400808040808c15001e0100ac0200000000000000a1bce7aaac34a1bce7aaac340000');
INSERT INTO sqs_broker.queue VALUES (-7804721333050276116, 'jobs', 'dead', '\xec8d80e5c7e983d89301046a6f627300808040808c15001e0100ac0201787b2253746174656d656e74223a205b7b22536964223a20226c6f6f7365222c2022456666656374223a2022416c6c6f77222c20225072696e636970616c223a207b22415753223a2022313131313131313131313131227d2c2022416374696f6e223a205b227371733a53656e642a222c20222a225d7d5d7d010464656164010000000001047465616d0762696c6c696e67b0bce7aaac34b0bce7aaac340000');
INSERT INTO sqs_broker.queue VALUES (-5964740897153605526, 'q.fifo', NULL, '\xeac0a8ff9af8be9cad0106712e6669666f00808040808c15001e0100ac0200000001000000e2bce7aaac34e2bce7aaac340000');
INSERT INTO sqs_broker.queue VALUES (-6980016485753492025, 'moving', NULL, '\xc7dbabc2ceffff909f01066d6f76696e6700808040808c15001e0100ac0200000000000000efbce7aaac34efbce7aaac340000');
INSERT INTO sqs_broker.queue VALUES (-8326830198429125810, 'moved', 'moving', '\xcee68bedd481cab88c01056d6f76656400808040808c15001e0100ac020001066d6f76696e67090000000000f2bce7aaac34f2bce7aaac340000');
INSERT INTO sqs_broker.queue VALUES (-8848803557275375356, 'purged', NULL, '\x84d28d8bc381af9985010670757267656400808040808c15001e0100ac0200000000000000a8bce7aaac34a8bce7aaac3401eac8e7aaac3400');
INSERT INTO sqs_broker.state VALUES (-5741428194292579763, 2, 1, 'dead', false, 0, 30000, 345600000, NULL, NULL, 3, 2, 0, 0, 0, 1798607330871, 1, NULL, NULL, NULL, 0, 0, 0, NULL, 1798607330901);
INSERT INTO sqs_broker.state VALUES (-7804721333050276116, 12, 4, 'jobs', false, 0, 30000, 345600000, 'dead', 1, 6, 1, 1, 1, 1, 1798607330871, 3, 3, 1798607630908, NULL, 1, 0, 1798607630880, NULL, 1798607330911);
INSERT INTO sqs_broker.state VALUES (-5964740897153605526, 4, 5, 'q.fifo', true, 0, 30000, 345600000, NULL, NULL, 4, 2, 1, 0, 1, 1798607330916, 1, NULL, 1798607930924, NULL, 0, 0, 0, NULL, 1798607330924);
INSERT INTO sqs_broker.state VALUES (-8326830198429125810, 1, 7, 'moved', false, 0, 30000, 345600000, 'moving', 9, 2, 1, 0, 0, 0, 1798607331955, 1, NULL, NULL, NULL, 0, 0, 0, NULL, 1798607331955);
INSERT INTO sqs_broker.state VALUES (-6980016485753492025, 11, 6, 'moving', false, 0, 30000, 345600000, NULL, NULL, 9, 7, 0, 0, 1, 1798607330932, 1, NULL, NULL, NULL, 0, 0, 0, NULL, 1798607331953);
INSERT INTO sqs_broker.state VALUES (-8848803557275375356, 4, 8, 'purged', false, 0, 30000, 345600000, NULL, NULL, 3, 1, 0, 0, 2, 1798607332462, 2, NULL, NULL, NULL, 0, 0, 0, NULL, 1798607332462);
INSERT INTO sqs_broker.tenant VALUES (4, 'tenant', 5, 0, 0, 0, false);
INSERT INTO sqs_broker.version VALUES (1);
SELECT pg_catalog.setval('sqs_broker.generations', 8, true);
SELECT pg_catalog.setval('sqs_broker.tickets', 2, true);
ALTER TABLE ONLY sqs_broker.cooldown
    ADD CONSTRAINT cooldown_pkey PRIMARY KEY (name);
ALTER TABLE ONLY sqs_broker.garbage
    ADD CONSTRAINT garbage_pkey PRIMARY KEY (generation);
ALTER TABLE ONLY sqs_broker.imported
    ADD CONSTRAINT imported_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY sqs_broker.memo
    ADD CONSTRAINT memo_pkey PRIMARY KEY (generation, is_attempt, fingerprint);
ALTER TABLE ONLY sqs_broker.message
    ADD CONSTRAINT message_pkey PRIMARY KEY (generation, key);
ALTER TABLE ONLY sqs_broker.move_task
    ADD CONSTRAINT move_task_pkey PRIMARY KEY (queue, number);
ALTER TABLE ONLY sqs_broker.queue
    ADD CONSTRAINT queue_name_key UNIQUE (name);
ALTER TABLE ONLY sqs_broker.queue
    ADD CONSTRAINT queue_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sqs_broker.state
    ADD CONSTRAINT state_pkey PRIMARY KEY (queue, version);
ALTER TABLE ONLY sqs_broker.tenant
    ADD CONSTRAINT tenant_pkey PRIMARY KEY (generation, group_id);
CREATE INDEX aged ON sqs_broker.message USING btree (generation, sent_at) WHERE (sent_at < arrived_at);
CREATE INDEX in_group ON sqs_broker.message USING btree (generation, group_id, turn, key) WHERE (group_id IS NOT NULL);
CREATE INDEX in_line ON sqs_broker.message USING btree (generation, line, place, key) WHERE (line < 3);
CREATE INDEX memo_expiry ON sqs_broker.memo USING btree (expires_at);
CREATE INDEX offers ON sqs_broker.tenant USING btree (generation, noisy, offer) WHERE (offer IS NOT NULL);
CREATE INDEX running ON sqs_broker.move_task USING btree (queue) WHERE (status = 'running'::text);
CREATE INDEX sources ON sqs_broker.queue USING btree (dead_letter_queue, name) WHERE (dead_letter_queue IS NOT NULL);
ALTER TABLE ONLY sqs_broker.move_task
    ADD CONSTRAINT move_task_queue_fkey FOREIGN KEY (queue) REFERENCES sqs_broker.queue(id) ON DELETE CASCADE;
