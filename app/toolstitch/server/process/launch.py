"""Run the proxy in this process, or in several workers that share one socket."""

import gc
import logging
import signal
import sys
from collections.abc import Callable, Iterable
from functools import partial

from fastapi import FastAPI

from toolstitch.config.model import Config
from toolstitch.report.log import configure_logging, log
from toolstitch.server.app import create_app
from toolstitch.server.guards import refuse_open_access
from toolstitch.server.process.address import address_of, listen
from toolstitch.server.process.listener import server_for
from toolstitch.server.process.reload import Reloader, on_hangup
from toolstitch.server.process.workers import Workers


def launch(config: Config, read_again: Callable[[], Config], **announced: list[str]) -> None:
    refuse_open_access(config)
    _raise_file_limit()
    reloader = Reloader(config, read_again)
    # Built here even for workers, so that a mistake stops start-up with one message.
    app = _app_for(config, reloader.updates())
    with listen(config.server.host, config.server.port) as listener:
        if config.server.workers == 1:
            on_hangup(reloader.ask)
            # uvicorn raises the signal again once it has stopped, and that is a clean exit.
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: sys.exit(0))
            serve: Callable[[], None] = partial(server_for(app).run, [listener])
        else:
            serve = Workers(_app_for, reloader, listener).run
        # Whoever waits for this line may send a signal at once.
        log(logging.INFO, "listening", base_url=f"{address_of(listener)}/v1", **announced)
        serve()


def _app_for(config: Config, updates: Iterable[Config]) -> FastAPI:
    configure_logging(config.server.log_format)
    app = create_app(config, updates=updates)
    # What start-up made lives for ever, and need not be searched by every collection.
    gc.freeze()
    return app


def _raise_file_limit() -> None:
    """Each stream takes two sockets, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10240 if hard == resource.RLIM_INFINITY else hard
        if soft != resource.RLIM_INFINITY and soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
