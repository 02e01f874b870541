"""The GIL, forks, signals, credentials and the interpreter's exit."""

import signal
import subprocess
import threading
import time
from types import SimpleNamespace

import boto3
import pytest

import sqs_rpc
from processes import read_line, wait_until


def reply_queues(broker):
    return broker.request("ListQueues", QueueNamePrefix="rpc-reply-").get("QueueUrls", [])


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_handler_that_holds_the_gil_for_three_leases_runs_once(program, service, kind):
    holder = program(f"""
        import ctypes
        server = sqs_rpc.Server("work", create_queue=True, visibility_timeout=2, max_concurrency=1)
        @server.route("hold")
        {kind} hold(_, context):
            print("began")
            ctypes.PyDLL(None).sleep(7)  # Unlike CDLL, this keeps the GIL.
            return context.attempt
        with server:
            print("serving")
            time.sleep(60)
    """)
    assert read_line(holder) == "serving"
    answers, rival = [], sqs_rpc.Server("work")
    rival.route("hold")(lambda _: answers.append("the rival ran it"))
    call = threading.Thread(target=lambda: answers.append(service.call("hold", 1)))
    call.start()
    assert read_line(holder) == "began"
    with rival:
        call.join()
    assert answers == [1]


def test_a_blocked_loop_gives_up_what_it_has_not_begun_and_stops_polling(
    program, sqs_broker, service
):
    blocked = program("""
        server = sqs_rpc.Server("work", create_queue=True, visibility_timeout=2)
        @server.route("run")
        async def run(_):
            print("began")
            time.sleep(60)
        with server:
            print("serving")
            time.sleep(60)
    """)
    assert read_line(blocked) == "serving"
    service.send("run", "blocks")
    assert read_line(blocked) == "began"
    attempts, rival = {}, sqs_rpc.Server("work")
    rival.route("run")(lambda name, context: attempts.update({name: context.attempt}))
    service.send("run", "behind it")
    time.sleep(9)  # Four leases, in which a server that polled on would spend four receives.
    with rival:
        wait_until(lambda: attempts, "the rival has it")
    assert attempts.keys() == {"behind it"}
    assert attempts["behind it"] <= 3
    blocked.kill()


def test_two_hundred_processes_exit_under_load(program, start, sqs_broker):
    assert read_line(start("sqs-rpc", "echo", "work")) == "serving work"
    parent = program(
        """
        def live(number):
            work, has_called = sqs_rpc.Client().service("work"), threading.Semaphore(0)
            def call():
                try:
                    while True:
                        work.call("echo", number)
                        has_called.release()
                except sqs_rpc.Failure as failure:
                    assert failure.kind == "closed", failure
            async def flood():
                work = sqs_rpc.AsyncClient().service("work")
                while True:
                    calls = (work.call("echo", 1) for _ in range(10))
                    await asyncio.gather(*calls, return_exceptions=True)
            for target in [call, call, lambda: asyncio.run(flood())][: 2 + number % 2]:
                threading.Thread(target=target, daemon=True).start()
            if number % 10 == 0:
                server = sqs_rpc.Server("work")
                server.route("echo")(echo)
                server.__enter__()
            assert all(has_called.acquire(timeout=60) for _ in range(4))

        async def echo(it):
            return it

        statuses = []
        for number in range(200):
            if os.fork() == 0:
                sys.exit(live(number))
            if number >= 3:
                statuses.append(os.wait()[1])
        statuses += [os.wait()[1] for _ in range(3)]
        print(statuses.count(0))
        """,
        stderr=subprocess.PIPE,
    )
    exited, errors = parent.communicate(timeout=300)
    assert (exited, "Traceback" in errors or "panicked" in errors) == ("200\n", False), errors


@pytest.mark.parametrize("hook", ["AfterValidator", "PlainSerializer"])
def test_a_daemon_thread_that_is_inside_pydantic_does_not_crash_the_exit(program, hook):
    exiting = program(
        f"""
        import typing, pydantic
        is_inside = threading.Event()
        def slowly(number):
            is_inside.set()
            end = time.monotonic() + 0.3
            while time.monotonic() < end:
                pass
            return number
        method = sqs_rpc.Method("slow", typing.Annotated[int, pydantic.{hook}(slowly)], None)
        work = sqs_rpc.Client().service("work")
        def call():
            while True:
                try:
                    work.call(method, 1)
                except sqs_rpc.Failure:
                    pass
        class Lingering:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)  # While the interpreter is being torn down.
        sys.lingering = Lingering()
        threading.Thread(target=call, daemon=True).start()
        is_inside.wait()
        """,
        stderr=subprocess.PIPE,
    )
    assert (exiting.communicate(timeout=30)[1], exiting.returncode) == ("", 0)


def test_a_forked_child_makes_calls_and_leaves_its_parents_queue_alone(program, server, sqs_broker):
    server.route("echo")(lambda it: it)
    with server:
        parent = program("""
            import boto3
            sqs, work = boto3.client("sqs"), sqs_rpc.Client().service("work")
            queues = lambda: sqs.list_queues(QueueNamePrefix="rpc-reply-")["QueueUrls"]
            work.call("echo", 0)
            before, is_done, statuses = queues(), threading.Event(), []
            def keep_calling():
                while not is_done.is_set():
                    assert work.call("echo", "busy", timeout=10) == "busy"
                statuses.append(0)
            (busy := threading.Thread(target=keep_calling)).start()
            for number in range(20):
                if os.fork() == 0:
                    sys.exit(work.call("echo", number) != number)
                statuses.append(os.wait()[1])
            is_done.set()
            busy.join()
            print(statuses.count(0), queues() == before)
        """)
        assert parent.communicate(timeout=120)[0] == "21 True\n"
    assert reply_queues(sqs_broker) == []


@pytest.mark.parametrize(
    "call",
    [
        'sqs_rpc.Client().service("work").call("any", 1, timeout=600)',
        'asyncio.run(sqs_rpc.AsyncClient().service("work").call("any", 1, timeout=600))',
    ],
)
def test_ctrl_c_ends_a_waiting_call_at_once(program, sqs_broker, call):
    sqs_broker.request("CreateQueue", QueueName="work")
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {call}"
    caller = program(code, stderr=subprocess.PIPE)
    assert sqs_broker.request("ReceiveMessage", QueueUrl="work", WaitTimeSeconds=20)["Messages"]
    caller.send_signal(signal.SIGINT)
    assert caller.communicate(timeout=1.5)[1].endswith("KeyboardInterrupt\n")
    assert reply_queues(sqs_broker) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_handlers_finish_and_gives_back_those_that_do_not(
    program, sqs_broker, service, number
):
    sqs_broker.request("CreateQueue", QueueName="work")
    worker = program("""
        server = sqs_rpc.Server("work", grace_period=2, visibility_timeout=600)
        @server.route("hang")
        async def hang(_):
            print("began")
            try:
                await asyncio.Future()
            finally:
                print(await asyncio.sleep(0.2, "cleaned up"))
        @server.route("finish")
        def finish(pid, context):
            print("began")
            while not context.is_shutting_down:
                time.sleep(0.01)
            return "finished"
        server.run()
    """)
    answers = []
    service.send("hang", 1)
    assert read_line(worker) == "began"
    (call := threading.Thread(target=lambda: answers.append(service.call("finish", 1)))).start()
    assert read_line(worker) == "began"
    worker.send_signal(number)
    call.join()
    assert (answers, worker.wait(15)) == (["finished"], 0)
    assert read_line(worker) == "cleaned up"
    assert (
        len(
            sqs_broker.request("ReceiveMessage", QueueUrl="work", MaxNumberOfMessages=2)["Messages"]
        )
        == 1
    )


def test_a_handlers_children_neither_stop_its_server_nor_leave_queues(program, sqs_broker, service):
    sqs_broker.request("CreateQueue", QueueName="work")
    program("""
        import multiprocessing
        server, work = sqs_rpc.Server("work"), sqs_rpc.Client().service("work")
        server.route("echo")(lambda it: it)
        @server.route("fork")
        def fork(_):
            forks = multiprocessing.get_context("fork")
            idle = forks.Process(target=time.sleep, args=[60])
            caller = forks.Process(target=work.call, args=["echo", 1])
            idle.start(), caller.start(), caller.join(), idle.terminate(), idle.join()
            return [idle.exitcode, caller.exitcode]
        server.run()
    """)
    for _ in range(2):
        assert service.call("fork", 1) == [-signal.SIGTERM, 0]
    assert len(reply_queues(sqs_broker)) == 1


def test_a_loop_that_cancels_all_its_tasks_fails_no_request(program, sqs_broker, service):
    sqs_broker.request("CreateQueue", QueueName="work")
    worker = program("""
        async def main():
            server, began = sqs_rpc.Server("work"), asyncio.Event()
            @server.route("run")
            async def hang(_):
                began.set()
                await asyncio.Future()
            asyncio.ensure_future(server.serve())
            await began.wait()
        asyncio.run(main())
    """)
    answers, rival = [], sqs_rpc.Server("work")
    rival.route("run")(lambda _: "the rival's")
    (call := threading.Thread(target=lambda: answers.append(service.call("run", 1)))).start()
    assert worker.wait(15) == 0
    with rival:
        call.join()
    assert answers == ["the rival's"]


def test_a_sessions_credentials_are_used_and_followed(start, monkeypatch):
    monkeypatch.setattr("sqs_rpc._session._LOOK_SECONDS", 0.05)
    broker = start(
        "sqs-broker", "--port=0", "--region=eu-west-1", "--auto-create", "--access-keys=new:secret"
    )
    url = read_line(broker).removeprefix("listening on ")
    sessions = [boto3.Session(key, "secret", region_name="eu-west-1") for key in ["new", "expired"]]
    session = SimpleNamespace(
        region_name="eu-west-1", get_credentials=lambda: sessions[-1].get_credentials()
    )
    work = sqs_rpc.Client(endpoint_url=url, session=session, send_only=True).service("work")

    def is_accepted():
        try:
            return work.send("any", 1)
        except sqs_rpc.Failure:
            return False

    with pytest.raises(sqs_rpc.SetupError, match="security token"):
        work.send("any", 1)
    sessions.pop()
    wait_until(is_accepted, "the new key is used")
    broker.terminate()
    assert broker.wait(10) == 0


def test_a_trace_continues_across_the_queue(program):
    traced = program("""
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        provider, spans = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(export.SimpleSpanProcessor(spans))
        trace.set_tracer_provider(provider)
        server, work = sqs_rpc.Server("work", create_queue=True), sqs_rpc.Client().service("work")
        server.route("outer")(lambda it: work.call("inner", it))
        @server.route("inner")
        async def inner(it):
            return it
        with server:
            work.call("outer", 1)
        chain = sorted(spans.get_finished_spans(), key=lambda it: it.start_time)
        assert all(b.parent.span_id == a.context.span_id for a, b in zip(chain, chain[1:]))
        print(*(f"{it.name}:{it.kind.name}" for it in chain))
    """)
    assert (
        traced.communicate(timeout=30)[0] == "outer:CLIENT outer:SERVER inner:CLIENT inner:SERVER\n"
    )
