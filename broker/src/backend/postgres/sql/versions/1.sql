-- Version 1 of the tables. Never change a version once released: add another in schema.rs.
--
-- Times are milliseconds since the epoch. Each bytea but a body, a digest or a fingerprint is a
-- record of records.rs.

CREATE SEQUENCE generations;
CREATE SEQUENCE tickets;

CREATE TABLE queue (
    id bigint PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    dead_letter_queue text COLLATE "C",
    definition bytea NOT NULL
);
CREATE INDEX sources ON queue (dead_letter_queue, name) WHERE dead_letter_queue IS NOT NULL;

CREATE TABLE cooldown (name text COLLATE "C" PRIMARY KEY, until bigint NOT NULL);

-- One row for each queue, changed only under that queue's lock. A change gives it a higher version,
-- so the live row comes first in its index however many dead ones an old snapshot keeps.
CREATE TABLE state (
    queue bigint,
    version bigint,
    -- What its messages are filed under. A purge takes a new one.
    generation bigint NOT NULL DEFAULT nextval('generations'),
    name text NOT NULL,
    fifo boolean NOT NULL,
    delay bigint NOT NULL DEFAULT 0,
    visibility bigint NOT NULL DEFAULT 0,
    retention bigint NOT NULL DEFAULT 0,
    dead_letter_queue text,
    max_receives integer,
    next_key bigint NOT NULL DEFAULT 1,
    visible bigint NOT NULL DEFAULT 0,
    in_flight bigint NOT NULL DEFAULT 0,
    delayed bigint NOT NULL DEFAULT 0,
    -- Lower bounds, from which scans start so that they pass each dead row once. Null is "none".
    first_key bigint NOT NULL DEFAULT 0,
    retained_since bigint,
    fresh_from bigint,
    returned_from bigint,
    hidden_from bigint,
    -- The messages before this key may not have a FIFO queue's new delay yet.
    delay_before bigint,
    -- For fair queues: how many tenants there are, and the time spent in flight until busy_until.
    tenants bigint NOT NULL DEFAULT 0,
    busy bigint NOT NULL DEFAULT 0,
    busy_until bigint NOT NULL DEFAULT 0,
    -- The node that has polls parked here, or 0 for several.
    awaited_by bigint,
    -- The time of the current operation.
    now bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (queue, version)
) WITH (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.02);

CREATE TABLE message (
    generation bigint,
    key bigint,
    -- Its order on a standard queue: its key, unless it was sent to the back.
    turn bigint NOT NULL,
    -- Its order in its line: its turn, a FIFO group's ticket, or when it is due.
    place bigint NOT NULL,
    visible_at bigint NOT NULL,
    sent_at bigint NOT NULL,
    arrived_at bigint NOT NULL,
    first_received_at bigint NOT NULL,
    received_at bigint NOT NULL,
    id uuid NOT NULL,
    receives integer NOT NULL,
    -- 0: can be taken. 1: the same, but has been hidden, and so is behind the bound of line 0.
    -- 2: hidden. 3: visible, but reached through its tenant or its FIFO group's head.
    line smallint NOT NULL,
    is_head boolean NOT NULL,
    delivered_here boolean NOT NULL,
    touched boolean NOT NULL,
    group_id text COLLATE "C",
    deduplication_id text,
    source text,
    digest bytea NOT NULL,
    extras bytea,
    body bytea NOT NULL,
    PRIMARY KEY (generation, key)
) WITH (vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE message ALTER body SET STORAGE EXTERNAL;
CREATE INDEX in_line ON message (generation, line, place, key) WHERE line < 3;
CREATE INDEX in_group ON message (generation, group_id, turn, key) WHERE group_id IS NOT NULL;
-- Dead letters, which on a standard queue do not expire in the order of their keys.
CREATE INDEX aged ON message (generation, sent_at) WHERE sent_at < arrived_at;

CREATE TABLE tenant (
    generation bigint,
    group_id text COLLATE "C",
    -- The turn of its first visible message.
    offer bigint,
    in_flight bigint NOT NULL,
    busy bigint NOT NULL,
    busy_until bigint NOT NULL,
    noisy boolean NOT NULL,
    PRIMARY KEY (generation, group_id)
) WITH (vacuum_truncate = off);
CREATE INDEX offers ON tenant (generation, noisy, offer) WHERE offer IS NOT NULL;

-- What a FIFO queue remembers of a send (an id and a key), or of a receive attempt (the rest).
CREATE TABLE memo (
    generation bigint,
    is_attempt boolean,
    fingerprint bytea,
    expires_at bigint NOT NULL,
    id uuid,
    keys bigint[] NOT NULL,
    receives integer[],
    hidden_until bigint,
    PRIMARY KEY (generation, is_attempt, fingerprint)
) WITH (vacuum_truncate = off);
CREATE INDEX memo_expiry ON memo (expires_at);

CREATE TABLE move_task (
    queue bigint REFERENCES queue ON DELETE CASCADE,
    number bigint,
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
    paced_moved bigint NOT NULL,
    PRIMARY KEY (queue, number)
);
CREATE INDEX running ON move_task (queue) WHERE status = 'running';

-- The generations of purged and deleted queues, whose rows are still to be deleted.
CREATE TABLE garbage (generation bigint PRIMARY KEY, from_key bigint NOT NULL);

-- The queues that have come from a data folder, so that none comes twice.
CREATE TABLE imported (queue bigint PRIMARY KEY);
