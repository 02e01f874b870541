"""Calls, one-way requests, keys and middleware, from Python to Python."""

import asyncio
import contextvars
import logging
import pickle
import queue
import threading
from dataclasses import dataclass
from datetime import datetime, timedelta

import pytest

import sqs_rpc
from processes import wait_until
from sqs_rpc import Failure, Method, MethodError, Rejection


@dataclass
class Quote:
    sku: str
    quantity: int


@dataclass
class Refusal:
    reason: str


QUOTE = Method("quote", Quote, int, error=Refusal, retryable=lambda it: it.reason == "busy")


def price(request, context):
    match request.sku:
        case "tea":
            return 450 * request.quantity
        case "crash":
            raise KeyError("a secret")
        case "text":
            return "no number"
        case "nothing":
            return None
        case "exit":
            raise SystemExit
        case "busy" if context.attempt > 1:
            return context.attempt
    raise MethodError(Refusal(request.sku))


async def async_price(request, context):
    return price(request, context)


def failure(call, *arguments, **options):
    with pytest.raises(Failure) as caught:
        call(*arguments, **options)
    return caught.value


@pytest.mark.parametrize("handler", [price, async_price, lambda *given: async_price(*given)])
def test_each_end_of_a_handler(server, service, handler, caplog):
    server.route(QUOTE)(handler)
    with server:
        assert server.is_healthy
        assert service.call(QUOTE, Quote("tea", 2)) == 900
        assert service.call(QUOTE, Quote("busy", 1)) == 2
        with pytest.raises(MethodError) as caught:
            service.call(QUOTE, Quote("kettle", 1))
        assert caught.value.error == Refusal("kettle")

        crash = failure(service.call, QUOTE, Quote("crash", 1))
        assert (crash.kind, "secret" in str(crash)) == ("internal", False)
        assert "KeyError: 'a secret'" in caplog.text
        for slip in ["text", "nothing", "exit"]:
            assert failure(service.call, QUOTE, Quote(slip, 1)).kind == "internal"

        bad = failure(service.call, "quote", {"sku": "tea", "quantity": "hush"})
        assert (bad.kind, "quantity: " in str(bad), "hush" in str(bad)) == (
            "bad_request",
            True,
            False,
        )
        assert failure(service.call, "qoute", None).kind == "unknown_method"
        assert (
            failure(service.call, Method("quote", Quote, str), Quote("tea", 1)).kind == "bad_reply"
        )
    assert not server.is_healthy


def test_a_failure_says_whether_the_handler_ran(sqs_broker, service):
    missing = failure(service.call, "any", 1)
    assert (missing.kind, missing.execution) == ("queue_missing", "did_not_run")
    sqs_broker.request("CreateQueue", QueueName="work")
    late = pickle.loads(pickle.dumps(failure(service.call, "any", 1, timeout=0.3)))
    assert (late.kind, late.execution) == ("timed_out", "may_have_run")
    wrong = failure(service.call, QUOTE, {"sku": "tea"})
    assert (wrong.kind, wrong.execution) == ("invalid_request", "did_not_run")


def test_mistakes_in_arguments_are_named(server, service):
    for mistake, error, text in [
        (lambda: service.call("any", 1, delay=1), TypeError, "'delay'"),
        (lambda: service.call("any", 1, timeout=-1), ValueError, "timeout: expected a finite"),
        (lambda: service.send("any", 1, at=datetime(2030, 1, 1)), ValueError, "no time zone"),
        (lambda: service.send("any", 1, metadata={"a": 1}), ValueError, "metadata.a: invalid type"),
        (lambda: sqs_rpc.Client(endpoint="x"), TypeError, "endpoint_url"),
        (sqs_rpc.Client(endpoint_url="localhost").__enter__, ValueError, "endpoint_url: expected"),
        (server.__enter__, ValueError, "no handler"),
        (lambda: server.route(price), TypeError, "expected a Method"),
        (lambda: service.stream(QUOTE, Quote("tea", 1)), TypeError, "use call"),
        (lambda: server.route("a")(lambda: 1), TypeError, "a handler takes"),
        (lambda: server.route(QUOTE)(lambda it: (yield)), TypeError, "StreamingMethod"),
        (lambda: server.middleware(lambda *_: 1), TypeError, "async def"),
    ]:
        with pytest.raises(error, match=text):
            mistake()


def test_many_async_calls_share_requests_and_a_fifo_group_keeps_its_order(sqs_broker):
    server, seen = sqs_rpc.Server("work.fifo", create_queue=True), []
    note = Method("note", int, int, group=lambda number: str(number % 2))

    @server.route(note)
    async def remember(number):
        seen.append(number)
        return -number

    async def main():
        async with server:
            # They are all made before the client has connected.
            work = (client := sqs_rpc.AsyncClient()).service("work.fifo")
            answers = await asyncio.gather(*(work.call(note, number) for number in range(200)))
            await client.close()
            return answers, client.sqs_requests

    answers, requests = asyncio.run(main())
    assert answers == [-number for number in range(200)]
    assert sorted(seen, key=lambda number: number % 2) == [*range(0, 200, 2), *range(1, 200, 2)]
    assert requests < 400


def test_a_delay_follows_the_brokers_clock(sqs_broker, server, service):
    ran = queue.Queue()
    server.route("remind")(lambda name: ran.put(name))
    with server:
        service.send("remind", "later", delay=timedelta(minutes=10))
        service.send("remind", "now")
        assert (ran.get(timeout=10), ran.empty()) == ("now", True)
        sqs_broker.advance(timedelta(minutes=10))
        assert ran.get(timeout=10) == "later"


def test_middleware_names_callers_and_shares_its_variables(server, service):
    user, runs, statuses = contextvars.ContextVar("user"), [], []

    @server.middleware
    async def observe(context, call_next):
        statuses.append(await call_next())

    @server.middleware
    async def authenticate(context, call_next):
        if not (name := context.metadata.get("user")):
            raise Rejection("unauthenticated", "who are you?", retry_after=1.5)
        context.set_caller(name)
        context.state.user = name
        user.set(name)
        await call_next()

    @server.route("plain")
    def plain(_, context):
        runs.append(context.idempotency_key)
        return [user.get(), context.state.user, context.sender.principal]

    @server.route("async")
    async def coroutine(request, context):
        return plain(request, context)

    with server:
        refused = failure(service.call, "plain", 1)
        assert (refused.rejection.code, refused.rejection.retry_after) == ("unauthenticated", 1.5)
        for method in ["plain", "async"]:
            for name in ["ann", "bob", "ann"]:
                answer = service.call(method, 1, metadata={"user": name}, idempotency_key="k")
                assert answer == [name, name, "AIDA000000000000LOCAL"]
    assert (runs, statuses) == (["k"] * 4, ["ok"] * 6)


def test_middleware_that_gives_up_or_forgets(server, service):
    cancelled = threading.Event()

    @server.middleware
    async def impatient(context, call_next):
        if "forget" not in context.metadata:
            await asyncio.wait_for(call_next(), 0.2)

    @server.route("hang")
    async def hang(_):
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    with server:
        assert failure(service.call, "hang", 1, metadata={"forget": ""}).kind == "internal"
        assert not cancelled.is_set()
        assert failure(service.call, "hang", 1).kind == "internal"
        assert cancelled.is_set()


def test_a_nested_call_inherits_and_its_error_is_not_passed_on(server, service):
    inner = sqs_rpc.AsyncClient(propagate=["user"]).service("work")
    server.route(QUOTE)(price)
    server.route("look")(lambda _, context: [context.metadata["user"], context.time_left])

    @server.route("outer")
    async def outer(request, context):
        return await inner.call(*request, within=context)

    with server:
        name, left = service.call("outer", ["look", 1], metadata={"user": "ann"}, timeout=500)
        assert (name, 400 < left < 500) == ("ann", True)
        assert (
            failure(service.call, "outer", ["quote", {"sku": "x", "quantity": 1}]).kind
            == "internal"
        )


def test_a_limit_sheds_calls_and_retries_get_them_through(server, service):
    began, release = threading.Event(), threading.Event()
    server.route("slow", concurrency=1, waiting=0)(lambda _: began.set() or release.wait(30))
    with server, sqs_rpc.Client(max_attempts=20) as patient:
        service.send("slow", 1)
        assert began.wait(10)
        assert failure(service.call, "slow", 1).rejection.code == "overloaded"
        threading.Timer(0.5, release.set).start()
        assert patient.service("work").call("slow", 1) is True


def test_a_large_body_goes_through_the_store(server, service):
    reverse = Method("reverse", bytes, bytes)
    server.route(reverse)(lambda data: data[::-1])
    with server:
        assert service.call(reverse, b"\xff\x00" * 1_000_000) == b"\x00\xff" * 1_000_000


def test_calls_get_through_the_brokers_faults(sqs_broker, server, service):
    server.route("echo")(lambda it: it)
    with server:
        service.call("echo", 0)
        sqs_broker.set_faults(throttling=0.2, duplicates=0.2, latency="0ms..5ms")
        assert [service.call("echo", number) for number in range(10)] == list(range(10))
        sqs_broker.set_faults(throttling=1)
        with pytest.raises(sqs_rpc.BrokerError, match="RequestThrottled"):
            sqs_broker.request("ListQueues")
        sqs_broker.set_faults()
    with pytest.raises(ValueError, match="unknown field `throtling`"):
        sqs_broker.set_faults(throtling=1)


def test_rusts_log_lines_reach_logging(server, service, caplog):
    server.route("fail")(lambda _: 1 / 0)
    with server:
        service.send("fail", 1)
        wait_until(lambda: 'method="fail"' in caplog.text, "the line is logged")
    assert ("sqs_rpc", logging.WARNING) in {record[:2] for record in caplog.record_tuples}


def test_a_client_that_is_only_dropped_deletes_its_queue(sqs_broker):
    sqs_rpc.Client().__enter__()
    wait_until(lambda: not sqs_broker.request("ListQueues"), "the queue is gone")


def test_a_parameter_with_a_default_gets_no_context(server, service):
    server.route("limit")(lambda _, limit=10: limit)
    server.route("attempt")(lambda _, context=None: context.attempt)
    with server:
        assert (service.call("limit", 0), service.call("attempt", 0)) == (10, 1)


def test_a_handler_can_be_called_alone():
    context = sqs_rpc.Context.for_test(metadata={"a": "b"}, sender="AROA1:pod", attempt=2)
    assert (context.metadata["a"], context.sender.session) == ("b", "pod")
    assert price(Quote("busy", 1), context) == 2
