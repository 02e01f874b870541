"""The worker behind `service.rs`. A real one would run a model."""

from dataclasses import dataclass

import sqs_rpc


@dataclass
class Label:
    image: bytes


server = sqs_rpc.Server("labels", create_queue=True, max_concurrency=2)


@server.route(sqs_rpc.Method("label", Label, list[str], error=None))
def label(request: Label) -> list[str]:
    return ["png"] if request.image.startswith(b"\x89PNG") else []


if __name__ == "__main__":
    server.run()
