"""Threads that copy and send while their caller does something else."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class Helpers(ThreadPoolExecutor):
    """Once the main thread has ended an executor takes no work, but a job may still run. It helps itself."""

    def submit(self, function: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
        try:
            return super().submit(function, *arguments, **options)
        except RuntimeError as refusal:
            if "interpreter shutdown" not in str(refusal):
                raise
        done: Future[T] = Future()
        try:
            done.set_result(function(*arguments, **options))
        except Exception as error:
            done.set_exception(error)
        return done
