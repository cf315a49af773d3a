"""Doing work ahead of its consumer, in threads or in a process of its own."""

import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import count
from typing import IO, TypeVar, cast

from kcfs.support.errors import UsageError

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetch(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """Maps `work` over items in order, computing up to `workers` results ahead in threads.

    Threads suffice as OpenCV releases the GIL. They share one image cache, and need neither
    fork nor a `__main__` guard.
    """
    if workers == 0:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def prefetch_in_process(produce: Callable[[], Iterable[Item]]) -> Generator[Item, None, None]:
    """Yields the endless items of `produce()`, which has to be picklable.

    They are made in another process, which cannot hold our interpreter's lock. Unlike
    `multiprocessing`, this neither forks nor imports the user's script again.
    """
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as process:
        requests = cast(IO[bytes], process.stdin)
        replies = cast(IO[bytes], process.stdout)
        pickle.dump(produce, requests)
        requests.flush()
        with closing(prefetch(lambda _: pickle.load(replies), count(), workers=1)) as items:
            try:
                for item in items:
                    if isinstance(item, UsageError):
                        raise item
                    yield item
            except (EOFError, pickle.UnpicklingError) as error:
                raise UsageError("The process that loads data has ended unasked.") from error
            finally:
                process.kill()


def _serve() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the consumer decides when to stop
        signal.signal(number, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not get among the items

    def send(item: object) -> None:
        try:
            pickle.dump(item, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
        except OSError:  # the consumer is gone
            os._exit(0)

    try:
        for item in pickle.load(sys.stdin.buffer)():
            send(item)
    except UsageError as error:
        send(error)


if __name__ == "__main__":
    _serve()
