"""What a caller and a server agree on for one method."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

from ._codec import Codec
from ._errors import Failure, ReceivedError

if TYPE_CHECKING:
    from typing_extensions import TypeForm

# A bare name in place of a method leaves these to their defaults.
Request = TypeVar("Request", default=Any)
Response = TypeVar("Response", default=Any)
Item = TypeVar("Item", default=Any)
T = TypeVar("T")


class Method(Generic[Request, Response]):
    """A name, with the types of its request, its response and its own `error`.

    A type is whatever pydantic takes. `bytes` travels as base64.

    `idempotent` says that a repeat is harmless, or that the handler uses the request's key itself.
    `group` gives a request's FIFO group, or its tenant. `retryable` says of an error whether the
    server should run the request again instead of answering with it.
    """

    def __init__(
        self,
        name: str,
        request: TypeForm[Request],
        response: TypeForm[Response],
        *,
        error: Any = Any,
        idempotent: bool = False,
        group: Callable[[Request], str | None] | None = None,
        retryable: Callable[[Any], bool] | None = None,
    ) -> None:
        self.name = name
        self._request: Codec[Request] = Codec(request)
        self._response: Codec[Response] = Codec(response)
        self._error: Codec[Any] = Codec(error)
        self._idempotent, self._group, self._retryable = idempotent, group, retryable

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def _result(self, reply: tuple[bool, str]) -> Response:
        is_response, text = reply
        if is_response:
            return self._received(self._response, text, "response")
        raise ReceivedError(self._received(self._error, text, "error"))

    def _received(self, codec: Codec[T], text: str, what: str) -> T:
        try:
            return codec.read(text)
        except ValueError as problem:
            raise Failure(
                f"the reply is no {what} of {self.name}: {problem}", "bad_reply", "ran"
            ) from None


class StreamingMethod(Method[Request, Response], Generic[Request, Response, Item]):
    """A method whose handler yields an `item` at a time, such as rows or progress."""

    def __init__(
        self,
        name: str,
        request: TypeForm[Request],
        response: TypeForm[Response],
        *,
        item: TypeForm[Item],
        error: Any = Any,
        idempotent: bool = False,
        group: Callable[[Request], str | None] | None = None,
        retryable: Callable[[Any], bool] | None = None,
    ) -> None:
        super().__init__(
            name,
            request,
            response,
            error=error,
            idempotent=idempotent,
            group=group,
            retryable=retryable,
        )
        self._item: Codec[Item] = Codec(item)


_ANY: StreamingMethod[Any, Any, Any] = StreamingMethod("", Any, Any, item=Any)


def _untyped(name: str) -> StreamingMethod[Any, Any, Any]:
    """The method that a bare name stands for: any JSON, either way."""
    method = copy(_ANY)
    method.name = name
    return method


def method_of(given: Method[Any, Any] | str) -> Method[Any, Any]:
    if not isinstance(given, Method | str):
        raise TypeError(f"expected a Method or a method's name, and not a {type(given).__name__}")
    return _untyped(given) if isinstance(given, str) else given
