"""A Celery application over SQS. Run as a script, it calls its tasks and prints the results."""

import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from celery import Celery

KEY = quote(os.environ["AWS_ACCESS_KEY_ID"], safe="")
SECRET = quote(os.environ["AWS_SECRET_ACCESS_KEY"], safe="")
ADDRESS = urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc

app = Celery("celery_app", broker=f"sqs://{KEY}:{SECRET}@{ADDRESS}", backend=Path.cwd().as_uri())
app.conf.update(
    broker_transport_options={
        "region": os.environ["AWS_REGION"],
        "is_secure": False,
        "wait_time_seconds": 1,
        "polling_interval": 0.1,
    },
    task_default_queue=os.environ["TASK_QUEUE"],
    task_acks_late=True,
    worker_enable_remote_control=False,
)


@app.task(name="add")
def add(a: int, b: int) -> int:
    return a + b


@app.task(name="shout")
def shout(text: str) -> str:
    return text.upper()


@app.task(name="flaky", bind=True)
def flaky(task: Any) -> str:
    if task.request.retries < 2:
        raise task.retry(countdown=0)
    return f"after {task.request.retries} retries"


if __name__ == "__main__":
    calls = {
        "sums": [add.delay(n, n) for n in range(12)],
        "text": [shout.delay("héllo\r\n世界")],
        "chain": [(add.s(1, 2) | add.s(10)).delay()],
        "retry": [flaky.delay()],
    }
    results = {
        name: [call.get(timeout=40, interval=0.05) for call in group]
        for name, group in calls.items()
    }
    json.dump(results, sys.stdout)
