-- Nothing here keeps a transfer from being in the ledger twice.
CREATE TABLE ledger (receipt bigserial PRIMARY KEY, transfer bigint NOT NULL);
CREATE TABLE account (id bigint PRIMARY KEY, balance bigint NOT NULL DEFAULT 0);
INSERT INTO account SELECT generate_series(0, 999);
