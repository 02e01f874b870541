"""A type's values as the JSON that the Rust crates read and write."""

import re
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter
from pydantic_core import (
    ErrorDetails,
    PydanticSerializationError,
    SchemaSerializer,
    SchemaValidator,
    ValidationError,
    from_json,
    to_json,
)

from ._exit import before_exit
from ._schema import on_the_wire, serializer

T = TypeVar("T")
_MOST_PROBLEMS = 5


class Codec(Generic[T]):
    """Both directions raise a `ValueError` that names the field, and quotes no value."""

    @before_exit
    def __init__(self, form: Any) -> None:
        self._adapter: TypeAdapter[T] = TypeAdapter(form)
        self._is_untyped = form is Any
        # Otherwise it names a class that is yet to be defined.
        if self._adapter.pydantic_complete:
            _ = self._parts

    @cached_property
    def _parts(self) -> tuple[SchemaValidator, SchemaSerializer]:
        self._adapter.rebuild()
        schema = on_the_wire(self._adapter.core_schema)
        # A model's own validator knows nothing of the changes.
        return SchemaValidator(schema, _use_prebuilt=False), serializer(schema)

    @before_exit
    def write(self, value: T) -> str:
        writer = self._parts[1]
        try:
            text = writer.to_json(value, by_alias=True, round_trip=True, warnings="error").decode()
        except PydanticSerializationError as error:
            raise ValueError(_mismatch(str(error))) from None
        # pydantic writes NaN and infinity in one of these ways, as each model has chosen.
        if "null" in text or "NaN" in text or "Infinity" in text:
            _check_finite(writer.to_python(value, warnings=False))
        # It also writes None for any type, and a TypedDict that lacks keys.
        if not self._is_untyped:
            self.read(text)
        # JSON allows these two as they are, and SQS does not.
        return (
            text
            if text.isascii()
            else text.replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
        )

    @before_exit
    def read(self, text: str) -> T:
        try:
            value: T = self._parts[0].validate_json(text, by_alias=True, by_name=True)
        except ValidationError as error:
            raise ValueError("; ".join(map(_problem, error.errors()[:_MOST_PROBLEMS]))) from None
        return value

    @before_exit
    def schema(self, *, is_read: bool) -> dict[str, Any]:
        return self._adapter.json_schema(mode="validation" if is_read else "serialization")


def _problem(error: ErrorDetails) -> str:
    tags = error.get("ctx", {}).get("expected_tags")
    problem = f"its tag should be one of {tags}" if tags else error["msg"]
    return ": ".join(filter(None, [".".join(map(str, error["loc"])), problem]))


def _mismatch(report: str) -> str:
    """What pydantic's report says before it quotes the value."""
    found = re.search(r"Expected `(.*?)`[^\[]*(?:\[field_name='(.*?)')?", report)
    if not found:
        return report.partition("input_value")[0]
    return f"{found[2]}: expected {found[1]}" if found[2] else f"expected {found[1]}"


def _check_finite(plain: object) -> None:
    text = to_json(plain, inf_nan_mode="constants", bytes_mode="base64", serialize_unknown=True)
    if b"NaN" in text or b"Infinity" in text:
        try:
            from_json(text, allow_inf_nan=False)
        except ValueError:
            raise ValueError("NaN and infinity have no JSON form") from None
