-- The routines that have the prefix $1: name, the statement that calls it, and the types of its parameters.
SELECT replace(proname, $1, ''),
    format(CASE prokind WHEN 'p' THEN 'CALL sqs_broker.%I(%s)' ELSE 'SELECT * FROM sqs_broker.%I(%s)' END, proname, (
        -- A procedure takes a null in the place of each result.
        SELECT string_agg(CASE WHEN n <= pronargs THEN '$' || n ELSE 'NULL' END, ', ' ORDER BY n)
        FROM generate_series(1, greatest(pronargs, CASE prokind WHEN 'p' THEN cardinality(proallargtypes) END)) n
    )),
    ARRAY(SELECT unnest(proargtypes))
FROM pg_proc WHERE pronamespace = 'sqs_broker'::regnamespace AND starts_with(proname, $1)
