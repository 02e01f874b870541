-- Readies the functions that a node calls. Nothing rests on a session, which a pooler does not keep.

-- These settings then hold for the functions that they call. With them the planner has only index
-- scans to choose from, whatever the statistics say.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'step', 'watch', 'try_writing', 'lock_definition', 'define', 'create_queue', 'delete_queue',
        'list_queues', 'list_sources', 'summaries', 'peek', 'take_out', 'insert_queue', 'restore', 'move_turn', 'due_moves',
        'start_move_task', 'move_tasks', 'cancel_move_task', 'due_expiries', 'tidy'
    ] LOOP
        EXECUTE format(
            'ALTER FUNCTION %I SET search_path = sqs_broker, pg_temp SET plan_cache_mode = force_generic_plan '
            'SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off '
            'SET enable_hashjoin = off SET enable_mergejoin = off SET enable_material = off',
            '@' || name);
        -- The copy of a data folder has more patience.
        IF name NOT IN ('insert_queue', 'restore') THEN
            EXECUTE format('ALTER FUNCTION %I SET lock_timeout = 4000', '@' || name);
        END IF;
    END LOOP;
END $$;

-- Each function that writes gets a procedure, `…_and_commit`. That commits before its result is sent,
-- so a node that freezes and reads nothing holds no lock.
DO $$
DECLARE
    it record;
BEGIN
    FOR it IN
        SELECT proname, pg_get_function_arguments(oid) AS arguments,
            (SELECT string_agg('$' || n, ', ' ORDER BY n) FROM generate_series(1, pronargs) n) AS inputs,
            array_to_string(proargnames[pronargs + 1:], ', ') AS outputs,
            nullif(prorettype, 'void'::regtype)::regtype AS result
        FROM pg_proc WHERE pronamespace = 'sqs_broker'::regnamespace AND proname::text IN (
            '@step', '@try_writing', '@create_queue', '@delete_queue', '@take_out', '@move_turn',
            '@start_move_task', '@cancel_move_task', '@tidy'
        )
    LOOP
        IF it.result <> 'record'::regtype THEN
            it.arguments := format('%s, OUT result %s', it.arguments, it.result);
            it.outputs := 'result';
        END IF;
        EXECUTE format('CREATE PROCEDURE %I(%s) LANGUAGE plpgsql AS %L', it.proname || '_and_commit', it.arguments, format($body$
            BEGIN
                -- A function must see what was committed while it waited for its lock.
                IF current_setting('transaction_isolation') <> 'read committed' THEN
                    COMMIT;
                    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
                END IF;
                -- Only a warning tells of a commit that was cancelled while it waited for a standby.
                IF current_setting('client_min_messages') = 'error' THEN
                    SET LOCAL client_min_messages = warning;
                END IF;
                %s FROM sqs_broker.%I(%s);
                COMMIT;
            END $body$,
            CASE WHEN it.result IS NULL THEN 'PERFORM' ELSE 'SELECT * INTO ' || it.outputs END, it.proname, it.inputs));
    END LOOP;
END $$;
