"""A server: its routes and middleware, and the ways to run it."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from typing_extensions import Self, Unpack

from . import _signals
from ._method import Method, Request, method_of
from ._options import ServerOptions, check, for_native
from ._route import Route
from ._runtime import log
from ._serving import Middleware, Serving
from ._session import keys_of

Rest = ParamSpec("Rest")
Result = TypeVar("Result")
Taken = TypeVar("Taken")
Layer = TypeVar("Layer", bound=Middleware)


class Decorator(Protocol[Taken]):
    """Lets a type checker see that a handler takes its method's request."""

    def __call__(
        self, handler: Callable[Concatenate[Taken, Rest], Result], /
    ) -> Callable[Concatenate[Taken, Rest], Result]: ...


class Server:
    """Serves one request queue, given by name or URL. Any number of servers can share a queue.

    It does nothing until `run` or `serve`, or until it is entered: `with server:` and
    `async with server:` serve in the background for the length of the block.
    """

    def __init__(self, queue: str, **options: Unpack[ServerOptions]) -> None:
        check(options, ServerOptions)
        self._queue, self._options = queue, options
        self._routes: dict[str, Route] = {}
        self._middleware: list[Middleware] = []
        self._serving: Serving | None = None

    def route(
        self,
        method: Method[Request, Any] | str,
        *,
        concurrency: int | None = None,
        waiting: int | None = None,
    ) -> Decorator[Request]:
        """Serves a method with the function `(request)` or `(request, context)` below.

        An `async def` runs as a task, and a plain `def` on a thread. A generator of either kind
        serves a stream. At most `concurrency` run at once, while up to `waiting` more wait.
        """
        return self._adder(method, concurrency=concurrency, waiting=waiting)

    def route_once(
        self,
        method: Method[Request, Any] | str,
        *,
        concurrency: int | None = None,
        waiting: int | None = None,
    ) -> Decorator[Request]:
        """Serves a method whose effect in PostgreSQL happens once, however often its handler runs.

        The function takes `(request, once)` and perhaps a context. It runs the statement of
        `once.complete` in the effect's transaction. The `store` must be the same database.
        """
        return self._adder(method, is_once=True, concurrency=concurrency, waiting=waiting)

    def _adder(self, method: Method[Any, Any] | str, **settings: Any) -> Decorator[Any]:
        method_of(method)  # As when the brackets of the decorator are forgotten.

        def add(handler: Any) -> Any:
            self._check_stopped()
            route = Route(method, handler, **settings)
            if self._routes.setdefault(route.method.name, route) is not route:
                raise ValueError(f"the method {route.method.name!r} has two routes")
            return handler

        return add

    def middleware(self, layer: Layer) -> Layer:
        """Puts `async def layer(context, call_next)` around all routes. The first is the outermost.

        It awaits `call_next()` to let a request through, or raises a `Rejection`.
        """
        self._check_stopped()
        if inspect.isfunction(layer) and not inspect.iscoroutinefunction(inspect.unwrap(layer)):
            raise TypeError("middleware must be an async def")
        self._middleware.append(layer)
        return layer

    @property
    def is_healthy(self) -> bool:
        """Whether it is serving, can poll its queue and use its store, and its event loop runs."""
        return self._serving is not None and self._serving.native.is_healthy()

    def run(self) -> None:
        """Serves until SIGINT or SIGTERM, and then shuts down gracefully."""
        if asyncio._get_running_loop() or threading.current_thread() is not threading.main_thread():
            raise RuntimeError(
                "run is for the main thread with no event loop; await serve() instead"
            )
        asyncio.run(self._serve_until_signal())

    async def serve(self) -> None:
        """Serves until it is cancelled, and then shuts down gracefully."""
        async with self:
            await asyncio.Future()

    async def _serve_until_signal(self) -> None:
        loop, signalled = asyncio.get_running_loop(), asyncio.Event()

        def on_signal() -> None:
            if not signalled.is_set():
                log.info(
                    "stopping once handlers and open polls end; signal again to abandon the polls"
                )
                return signalled.set()
            if self._serving:
                self._serving.native.stop(True)
            _signals.restore()  # A third ends the process.

        with _signals.catching(lambda: loop.call_soon_threadsafe(on_signal)):
            async with self:
                await signalled.wait()

    def _check_stopped(self) -> None:
        if self._serving:
            raise RuntimeError("the server is running")

    async def __aenter__(self) -> Self:
        self._check_stopped()
        routes = [
            it.settings(with_schemas=self._options.get("describe", False))
            for it in self._routes.values()
        ]
        settings = {
            **self._options,
            "queue": self._queue,
            "routes": routes,
            "has_middleware": bool(self._middleware),
        }
        self._serving = serving = Serving(self._queue, self._routes, self._middleware)
        try:
            await serving.start(
                for_native(settings), keys_of(self._options.get("session"), serving)
            )
        except BaseException:
            self._serving = None
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if self._serving:
                await self._serving.stop()
        finally:
            self._serving = None

    def __enter__(self) -> Self:
        started: Future[Callable[[], object]] = Future()

        async def serve() -> None:
            loop, stop = asyncio.get_running_loop(), asyncio.Event()
            try:
                await self.__aenter__()
            except BaseException as error:
                return started.set_exception(error)
            started.set_result(lambda: loop.call_soon_threadsafe(stop.set))
            try:
                await stop.wait()
            finally:
                await self.__aexit__()

        thread = threading.Thread(
            target=lambda: asyncio.run(serve()), name="sqs-rpc-server", daemon=True
        )
        thread.start()
        self._background = (started.result(), thread)
        return self

    def __exit__(self, *_: object) -> None:
        stop, thread = self._background
        stop()
        thread.join()
