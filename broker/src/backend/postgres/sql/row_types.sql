-- The tables, and the types that have the prefix $1: name, fields, their types, and the ids of a row and a list.
SELECT replace(typname, $1, ''), array_agg(attname::text ORDER BY attnum), array_agg(atttypid ORDER BY attnum), t.oid, typarray
FROM pg_type t JOIN pg_class c ON c.oid = typrelid JOIN pg_attribute ON attrelid = typrelid AND attnum > 0 AND NOT attisdropped
WHERE typnamespace = 'sqs_broker'::regnamespace AND (relkind = 'r' OR starts_with(typname, $1))
GROUP BY t.oid, typname, typarray
