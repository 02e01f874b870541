"""What each kind of type looks like on the wire."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from pydantic import (
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    SecretBytes,
    SecretStr,
    SerializeAsAny,
    field_serializer,
)
from typing_extensions import TypedDict

from sqs_rpc._codec import Codec

DATA = b"\xfb\xff\xfe\x00"


class Model(BaseModel):
    model_config = ConfigDict(strict=True)
    data: bytes = Field(alias="Data", max_length=4)


@dataclass
class Plain:
    type: bytes
    default: "Later | None" = None


class Later(TypedDict):
    models: list[Model]


class Encoded(BaseModel):
    data: Base64Bytes


class Renamed(BaseModel):
    written: int = Field(0, serialization_alias="W")
    read: int = Field(0, validation_alias="R")


class Login(BaseModel):
    password: SecretStr
    key: SecretBytes


class Wrapped(BaseModel):
    data: bytes

    @field_serializer("data", mode="wrap")
    def as_it_is(self, value, write):
        return write(value)


class Numbers(BaseModel):
    number: float
    anything: Any = None


@pytest.mark.parametrize(
    ("form", "value", "text"),
    [
        (bytes, DATA, '"+//+AA=="'),
        (bytes | int, 1, "1"),
        (Model, Model(Data=DATA), '{"Data":"+//+AA=="}'),
        (
            Plain,
            Plain(b"", {"models": [Model(Data=b"a")]}),
            '{"type":"","default":{"models":[{"Data":"YQ=="}]}}',
        ),
        (Encoded, Encoded(data=b"+//+AA=="), '{"data":"+//+AA=="}'),
        (dict[str, Annotated[bytes, Field(min_length=1)]], {"a": b"a"}, '{"a":"YQ=="}'),
        (Renamed, Renamed(written=1, R=2), '{"W":1,"R":2}'),
        (Login, Login(password="hush", key=b"\xff"), '{"password":"hush","key":"/w=="}'),
        (Wrapped, Wrapped(data=b"test"), '{"data":"dGVzdA=="}'),
        (float, 0.1 + 0.2, "0.30000000000000004"),
        (str, "NaN \uffff é", '"NaN \\uffff é"'),
        (None, None, "null"),
    ],
)
def test_a_value_and_its_text(form, value, text):
    assert (Codec(form).write(value), Codec(form).read(text)) == (text, value)


@pytest.mark.parametrize(
    "value",
    [
        DATA,
        SecretStr("hush"),
        Model(Data=DATA),
        Plain(DATA),
        Renamed(written=1, R=2),
        Login(password="hush", key=DATA),
    ],
)
def test_a_value_has_the_same_text_where_its_place_has_no_type(value):
    class Open(BaseModel, extra="allow"):
        pass

    text = Codec(type(value)).write(value)
    for form, holder, around in [
        (Any, value, "%s"),
        (Any, {"a": [(value,)]}, '{"a":[[%s]]}'),
        (dict, {"a": value}, '{"a":%s}'),
        (list, [value], "[%s]"),
        (list[object], [value], "[%s]"),
        (SerializeAsAny[type(value)], value, "%s"),
        (Numbers, Numbers(number=1, anything=value), '{"number":1.0,"anything":%s}'),
        (Open, Open(a=value), '{"a":%s}'),
    ]:
        assert Codec(form).write(holder) == around % text


def test_a_type_that_would_be_garbled_is_refused():
    class Made(BaseModel):
        data: bytes

        def __init__(self, **fields):
            super().__init__(**fields)

    for form in [bytes | str, Made]:
        with pytest.raises(TypeError, match="bytes"):
            Codec(form)


def test_a_wrong_value_is_refused_by_its_field_and_not_quoted():
    for form, value, problem in [
        (int, None, "Input should be a valid integer"),
        (Later, {}, "models: Field required"),
        (Numbers, Numbers.model_construct(number="hush"), "number: expected float"),
        (Any, [Numbers.model_construct(number="hush")], "number: expected float"),
    ]:
        with pytest.raises(ValueError, match=f"^{problem}$"):
            Codec(form).write(value)


def test_base64_is_read_as_any_language_writes_it():
    for text in ['"-__-AA"', '"+//+\\r\\nAA==\\n"']:
        assert Codec(bytes).read(text) == DATA
    for text in ['"no base64!"', '"YWJjZGU="', "1"]:
        with pytest.raises(ValueError, match=r"^Data: "):
            Codec(Model).read(f'{{"Data":{text}}}')


@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf])
def test_what_json_lacks_never_becomes_null(number):
    for form, value in [
        (float | None, number),
        (Any, {"a": [number]}),
        (Any, [Numbers(number=number)]),
        (Any, [Numbers(number=1, anything=number)]),
        (Numbers, Numbers(number=number)),
        (Numbers, Numbers(number=1, anything=number)),
    ]:
        with pytest.raises(ValueError, match="NaN and infinity"):
            Codec(form).write(value)
