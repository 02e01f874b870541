"""Turns pydantic's schema of a type into one whose values arrive as they were sent.

pydantic's own is for a web API: it writes bytes as UTF-8, masks secrets, and can write a field
under another name than it reads.
"""

import base64
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr, TypeAdapter
from pydantic_core import (
    CoreConfig,
    PydanticSerializationUnexpectedValue,
    SchemaSerializer,
    core_schema,
)

# For bytes that no schema describes, such as those that a user's serializer returns.
_ANY_BYTES = CoreConfig(ser_json_bytes="base64")
# What these hold is the user's, and no schema.
_OPAQUE = ("default", "metadata")


def serializer(schema: core_schema.CoreSchema) -> SchemaSerializer:
    # A model's own serializer knows nothing of the changes.
    return SchemaSerializer(schema, _ANY_BYTES, _use_prebuilt=False)


def on_the_wire(part: Any) -> Any:
    """A changed copy of a core schema, or of a part of one."""
    if type(part) in (list, tuple):
        return type(part)(map(on_the_wire, part))
    if not isinstance(part, dict):
        return part
    if not isinstance(kind := part.get("type"), str):
        return {name: on_the_wire(it) for name, it in part.items()}
    _check(kind, part)
    writer = part.get("serialization", {})
    if writer.get("type") == "function-plain" and "bytes" in (
        kind,
        part.get("schema", {}).get("type"),
    ):
        # Such as pydantic's Base64Bytes, which has an encoding already.
        return {**part, "serialization": {**writer, "function": _as_text(writer["function"])}}
    is_secret = getattr(writer.get("function"), "__name__", "").startswith("_serialize_secret")
    if is_secret or writer.get("type", kind) == "any":
        part = {**part, "serialization": _UNTYPED}
    if kind == "bytes":
        return _blob(part)
    copy = {name: it if name in _OPAQUE else on_the_wire(it) for name, it in part.items()}
    if "config" in copy:
        copy["config"] |= _ANY_BYTES
        _describe_extras(copy)
    return _with_one_name(copy) if kind.endswith("-field") else copy


def _untyped(value: Any) -> Any:
    """A value whose place has no type, with each part of it written as its own type is."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {name: _untyped(it) for name, it in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_untyped, value))
    if isinstance(value, bytes | bytearray):
        return _to_base64(value)
    if isinstance(value, Secret | SecretStr | SecretBytes):
        return _untyped(value.get_secret_value())
    if isinstance(value, BaseModel) or is_dataclass(value):
        writer = _serializer_of(value.__class__)
        return writer.to_python(
            value, mode="json", by_alias=True, round_trip=True, warnings="error"
        )
    return value


_UNTYPED = core_schema.plain_serializer_function_ser_schema(_untyped, when_used="json")


@lru_cache(1024)
def _serializer_of(form: type) -> SchemaSerializer:
    return serializer(on_the_wire(TypeAdapter(form).core_schema))


def _describe_extras(holder: Any) -> None:
    """The fields that `extra="allow"` lets in are untyped too."""
    if holder["config"].get("extra_fields_behavior") == "allow":
        while "fields" not in holder and "schema" in holder:
            holder = holder["schema"]
        if holder["type"] in ("model-fields", "typed-dict"):
            holder.setdefault("extras_schema", core_schema.any_schema(serialization=_UNTYPED))


def _check(kind: str, part: Any) -> None:
    choices = {it.get("type") for it in part.get("choices", []) if isinstance(it, dict)}
    if kind == "union" and choices >= {"bytes", "str"}:
        raise TypeError("bytes | str cannot be told apart on the wire; use one of them")
    if part.get("custom_init") and _has_bytes(part):
        raise TypeError(f"{part['cls'].__name__} has bytes, so it cannot have its own __init__")


def _has_bytes(part: Any) -> bool:
    if isinstance(part, dict):
        return part.get("type") == "bytes" or _has_bytes(list(part.values()))
    return isinstance(part, list | tuple) and any(map(_has_bytes, part))


def _with_one_name(field: dict[str, Any]) -> dict[str, Any]:
    """A field is read under the name that it is written with, beside any others."""
    read, written = field.get("validation_alias"), field.get("serialization_alias")
    if written is None:
        return {**field, "serialization_alias": read} if isinstance(read, str) else field
    paths = [] if read is None else [[read]] if isinstance(read, str) else read
    paths = [paths] if paths and not isinstance(paths[0], list) else paths
    return field if read == written else {**field, "validation_alias": [[written], *paths]}


def _as_text(write: Callable[..., object]) -> Callable[..., object]:
    def write_text(*arguments: object) -> object:
        return written.decode() if isinstance(written := write(*arguments), bytes) else written

    return write_text


def _blob(schema: Any) -> core_schema.CoreSchema:
    """Bytes as Rust's `Blob` has them."""
    outer = {name: schema[name] for name in ("ref", "serialization") if name in schema}
    limits: Any = {name: it for name, it in schema.items() if name not in outer}
    decode = core_schema.no_info_before_validator_function(_from_base64, limits)
    encode = core_schema.plain_serializer_function_ser_schema(_to_base64, when_used="json")
    blob = core_schema.json_or_python_schema(decode, limits, serialization=encode)
    return core_schema.no_info_after_validator_function(bytes, blob, **outer) if outer else blob


def _from_base64(text: object) -> object:
    if not isinstance(text, str):
        return text
    bare = "".join(text.split()).rstrip("=").replace("-", "+").replace("_", "/")
    return base64.b64decode(bare + "=" * (-len(bare) % 4), validate=True)


def _to_base64(value: object) -> str:
    if not isinstance(value, bytes | bytearray):
        raise PydanticSerializationUnexpectedValue("expected bytes")
    return base64.b64encode(value).decode()
