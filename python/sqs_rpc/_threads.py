"""The threads of plain handlers. The server's slots bound them.

`ThreadPoolExecutor` takes no work once the main thread has ended, and before Python 3.13 a
`multiprocessing` child that is forked from one of its threads ends with an error.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue


class Threads:
    def __init__(self) -> None:
        self._work: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    def run(self, work: Callable[[], object]) -> None:
        """`work` must not raise."""
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="sqs-rpc-handler", daemon=True).start()
        self._work.put(work)

    def close(self) -> None:
        self._work.put(None)

    def _serve(self) -> None:
        while work := self._work.get():
            work()
            del work
            self._idle.release()
        self.close()  # For the next thread.
