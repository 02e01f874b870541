"""The web API in front of `service.rs`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException, Request
from pydantic import BaseModel

import sqs_rpc


class Upload(BaseModel):
    name: str
    image: bytes


class Photo(BaseModel):
    name: str
    size: int
    labels: list[str]


UPLOAD = sqs_rpc.Method("upload", Upload, Photo, error=str)
client = sqs_rpc.AsyncClient()


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with client:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/photos/{name}")
async def upload(name: str, request: Request) -> Photo:
    try:
        return await client.service("photos").call(
            UPLOAD, Upload(name=name, image=await request.body())
        )
    except sqs_rpc.MethodError as refusal:
        raise HTTPException(422, refusal.error) from None
    except sqs_rpc.Failure as failure:
        raise HTTPException(413 if failure.kind == "request_too_large" else 503) from failure
