-- The sets of functions that nodes have installed, by the prefix of their names.
--
-- A database of version 1 also has the functions of release 0.1, which have no prefix. They stay, so
-- that its nodes keep running.
CREATE TABLE code (prefix text PRIMARY KEY, used_at timestamptz NOT NULL);

-- A publication refuses an update of a table that has no key.
ALTER TABLE version REPLICA IDENTITY FULL;
