import asyncio
import threading
from contextlib import ExitStack

import pytest

from loopsim.loopback.http import listen, new_server, url_of


@pytest.fixture
def start():
    """Serves a handler on a free loopback port, and returns its URL."""
    with ExitStack() as cleanup:

        def start(handle):
            listener, server = listen(), new_server(handle)
            thread = threading.Thread(target=asyncio.run, args=(server.serve([listener]),))
            thread.start()
            cleanup.callback(thread.join)
            cleanup.callback(setattr, server, "should_exit", True)
            return url_of(listener)

        yield start
