"""Ends the test when its time is up, and collects every worker's books. `./run load` starts this."""

import time
from pathlib import Path
from typing import Any

import gevent
import msgspec
from locust import events
from locust.runners import MasterRunner, WorkerRunner

from loadtests.contention.books import Books
from loadtests.contention.client import ANSWER_WITHIN_S, books
from loadtests.contention.users import Processor, Racer, Repeater, Scraper, Settler, Shopper, Transferrer

__all__ = ["Processor", "Racer", "Repeater", "Scraper", "Settler", "Shopper", "Transferrer"]

FAULTS_KEPT = 20

_handed_in: dict[str, Books] = {}


@events.init_command_line_parser.add_listener
def _options(parser: Any) -> None:
    """The master passes these on to its workers."""
    for name in ("--cast", "--processors", "--books", "--figures"):
        parser.add_argument(name, default="")
    parser.add_argument("--seconds", type=float, default=0)


@events.init.add_listener
def _listen(environment: Any, **_: Any) -> None:
    def receive(msg: Any, **_: Any) -> None:
        _handed_in[msg.node_id] = msgspec.json.decode(msg.data, type=Books)

    if not isinstance(environment.runner, WorkerRunner):
        environment.runner.register_message("books", receive)


@events.user_error.add_listener
def _note(exception: Exception, **_: Any) -> None:
    if len(books.faults) < FAULTS_KEPT:
        books.faults.append(str(exception) or repr(exception))


@events.test_start.add_listener
def _begin(environment: Any, **_: Any) -> None:
    if not isinstance(environment.runner, WorkerRunner):
        gevent.spawn_later(environment.parsed_options.seconds, _end, environment)


@events.test_stop.add_listener
def _hand_in(environment: Any, **_: Any) -> None:
    if not isinstance(environment.runner, MasterRunner):
        environment.runner.send_message("books", msgspec.json.encode(books))


def _end(environment: Any) -> None:
    """Locust's own time limit would not wait for the workers' last words."""
    runner, options = environment.runner, environment.parsed_options
    expected = runner.worker_count if isinstance(runner, MasterRunner) else 1
    runner.stop()
    deadline = time.monotonic() + ANSWER_WITHIN_S
    while len(_handed_in) < expected and time.monotonic() < deadline:
        gevent.sleep(0.05)
    total = Books()
    for each in _handed_in.values():
        total.add(each)
    if len(_handed_in) < expected:
        total.faults.append("A worker did not hand in its books.")
    Path(options.books).write_bytes(msgspec.json.encode(total))
    runner.quit()


@events.quitting.add_listener
def _write_figures(environment: Any, **_: Any) -> None:
    if not isinstance(environment.runner, WorkerRunner):
        total = environment.stats.total
        times = (total.get_response_time_percentile(share) for share in (0.5, 0.99))
        figures = map(round, (total.num_requests, total.total_rps, *times, total.num_failures))
        Path(environment.parsed_options.figures).write_bytes(msgspec.json.encode(list(figures)))
