"""Streams, jobs, cancellation and effects that happen once."""

import asyncio
import itertools
import threading
import time

import psycopg
import pytest

import postgres
import sqs_rpc
from processes import wait_until
from sqs_rpc import Failure, Method, MethodError, StreamingMethod

COUNT = StreamingMethod("count", int, int | None, item=int, error=str)


def count(to):
    yield from range(abs(to))
    if to < 0:
        raise MethodError("negative")
    return to


async def async_count(to):
    for number in count(to):
        yield number


@pytest.mark.parametrize(("handler", "response"), [(count, 10_000), (async_count, None)])
def test_a_generator_is_a_stream(server, service, handler, response):
    async def read():
        async with sqs_rpc.AsyncClient() as client:
            return [number async for number in client.service("work").stream(COUNT, 3)]

    server.route(COUNT)(handler)
    with server:
        stream = service.stream(COUNT, 10_000)
        assert (list(stream), stream.response) == (list(range(10_000)), response)
        assert asyncio.run(read()) == [0, 1, 2]

        stream = service.stream(COUNT, -1)
        assert next(stream) == 0
        with pytest.raises(MethodError, match="negative"):
            next(stream)
        with pytest.raises(Failure, match="closed before its end"):
            next(stream)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_reader_that_leaves_ends_the_generator(server, service, is_async):
    ended = threading.Event()

    def endless(_):
        try:
            yield from itertools.count()
        finally:
            ended.set()

    async def async_endless(request):
        for number in endless(request):
            yield number

    server.route("endless")(async_endless if is_async else endless)
    with server:
        assert list(itertools.islice(service.stream("endless", None), 3)) == [0, 1, 2]
        assert ended.wait(20)


def test_a_job_has_progress_and_a_result_and_can_be_cancelled(server, service, tmp_path):
    release, cancelled = threading.Event(), threading.Event()

    @server.route(COUNT)
    def slow(to):
        yield 7
        release.wait(30)
        return to

    @server.route("hang")
    async def hang(_):
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    async def follow(job):
        async with sqs_rpc.AsyncClient(store=tmp_path / "store", send_only=True) as client:
            work = client.service("work")
            assert await work.start(COUNT, 5, idempotency_key="k") == job
            return await work.attach(COUNT, job), (await work.job_status(COUNT, job)).state

    with server:
        job, other = service.start(COUNT, 5, idempotency_key="k"), service.start("hang", None)
        wait_until(lambda: service.job_status(COUNT, job).progress == 7, "it shows progress")
        with pytest.raises(Failure, match="not ended yet"):
            service.attach(COUNT, job, timeout=0.1)
        release.set()
        assert asyncio.run(follow(job)) == (5, "succeeded")
        with pytest.raises(Failure, match="of the method"):
            service.attach("hang", job)

        assert service.cancel_job(other) == "running"
        assert cancelled.wait(20)
        with pytest.raises(Failure, match="was cancelled"):
            service.attach("hang", other)


def test_cancelling_a_callers_task_cancels_the_handlers():
    server = sqs_rpc.Server("work", create_queue=True, cancellable=True)

    async def main():
        began, cancelled = asyncio.Event(), asyncio.Event()

        @server.route("hang")
        async def hang(_):
            began.set()
            try:
                await asyncio.Future()
            except asyncio.CancelledError:
                await asyncio.sleep(0.1)  # It has time to clean up.
                cancelled.set()
                raise

        async with server, sqs_rpc.AsyncClient() as client:
            call = asyncio.create_task(client.service("work").call("hang", 1, timeout=600))
            await began.wait()
            call.cancel()
            await asyncio.wait_for(cancelled.wait(), 20)

    asyncio.run(main())


def test_a_thread_keeps_its_slot_past_its_deadline(service):
    server, events = sqs_rpc.Server("work", create_queue=True, max_concurrency=1), []

    @server.route("run")
    def run(name, context):
        if name == "slow":
            wait_until(lambda: context.is_cancelled, "it is cancelled")
            time.sleep(1)  # Time enough for the next to start, if it could.
        events.append(name)

    with server:
        with pytest.raises(Failure, match="timed out"):
            service.call("run", "slow", timeout=1)
        service.call("run", "next")
    assert events == ["slow", "next"]


def test_a_late_result_of_a_handler_that_blocks_the_loop_is_kept(server, service, caplog):
    runs = []

    @server.route("late")
    async def late(_):
        runs.append(time.sleep(2))
        return "done"

    with server:
        with pytest.raises(Failure, match="timed out"):
            service.call("late", 1, idempotency_key="k", timeout=1)
        assert (service.call("late", 1, idempotency_key="k"), len(runs)) == ("done", 1)
    assert "the event loop was blocked" in caplog.text


def test_an_effect_happens_once_though_its_handler_fails_after_the_commit(service):
    charge, runs = Method("charge", int, int), []
    with postgres.running("fsync = off") as database:
        database.sql("SET ROLE app; CREATE TABLE charge (id serial, cents integer)")
        server = sqs_rpc.Server("work", create_queue=True, store=database.url())

        @server.route_once(charge)
        def pay(cents, once):
            runs.append(cents)
            with psycopg.connect(database.url()) as connection:
                insert = "INSERT INTO charge (cents) VALUES (%s) RETURNING id"
                [(receipt,)] = connection.execute(insert, [cents])
                if cents == 0:
                    return connection.rollback()
                connection.execute(*once.complete(receipt))
            raise ConnectionError("as if the commit's answer were lost")

        with server:
            assert [service.call(charge, 450, idempotency_key="k") for _ in range(2)] == [1, 1]
            with pytest.raises(Failure, match="committed"):
                service.call(charge, 0)
        assert (runs, database.sql("SELECT sum(cents) FROM charge")) == ([450, 0], "450")
