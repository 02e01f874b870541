-- Drops the sets of functions that no node has used for a month.
DO $$
DECLARE
    unused text;
    objects text;
BEGIN
    FOR unused IN DELETE FROM code WHERE used_at < now() - interval '30 days' RETURNING prefix LOOP
        FOR objects IN
            SELECT kind || string_agg(name, ', ') FROM (
                SELECT 1, 'ROUTINE ', oid::regprocedure::text, proname, pronamespace FROM pg_proc
                UNION ALL
                SELECT 2, CASE relkind WHEN 'v' THEN 'VIEW ' ELSE 'TYPE ' END, oid::regclass::text, relname, relnamespace FROM pg_class
            ) it (turn, kind, name, own_name, schema)
            WHERE schema = 'sqs_broker'::regnamespace AND starts_with(own_name, unused)
            GROUP BY turn, kind ORDER BY turn
        LOOP
            EXECUTE 'DROP ' || objects || ' CASCADE';
        END LOOP;
    END LOOP;
END $$;
