"""Open a page in real Chromium."""

import base64
import json
import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress

from tests.support.process import START_PATIENCE, program
from tests.support.upstream import eventually

_QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync"
)


def _command(profile):
    flags = [*_QUIET.split(), *(["--no-sandbox"] if os.geteuid() == 0 else []), "--window-size=1200,900"]
    return [program("chromium"), "--headless", *flags, f"--user-data-dir={profile}"]


def dom_of(page, script=""):
    """The page after `script` has run in it. It loses its policy, so that its escaping alone is under test."""
    page.write_text(page.read_text().replace("Content-Security-Policy", "none") + script)
    command = [*_command(page.parent / "profile"), "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


class Tab:
    """One tab, driven over the DevTools protocol."""

    def __init__(self, pipe):
        self._pipe, self._unread, self._number, self._session = pipe, b"", 0, {}
        self._events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def call(self, method, **params):
        self._number += 1
        self._pipe.sendall(
            json.dumps({"id": self._number, "method": method, "params": params, **self._session}).encode()
        )
        self._pipe.sendall(b"\0")
        while (message := self._next()).get("id") != self._number:
            self._events.append(message)
        assert "error" not in message, message
        return message["result"]

    def open(self, url, width=1200, height=900, scheme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("Page.navigate", url="about:blank")
        self._events.clear()
        self.call("Page.navigate", url=url)
        self.wait_for("location.href != 'about:blank' && document.readyState == 'complete'")

    def value(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_for(self, script):
        return eventually(lambda: self.value(script))

    def requested(self):
        """Every URL that the page has asked for."""
        return {each["request"]["url"] for each in self._told("Network.requestWillBeSent")}

    def problems(self):
        """The console's errors, such as what the policy has blocked, and the exceptions that nothing caught."""
        errors = [each["entry"]["text"] for each in self._told("Log.entryAdded") if each["entry"]["level"] == "error"]
        return errors + self._told("Runtime.exceptionThrown")

    def picture(self):
        """The whole page as a PNG."""
        width, height = self.value("[innerWidth, Math.ceil(document.documentElement.getBoundingClientRect().height)]")
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        return base64.b64decode(self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)["data"])

    def _told(self, method):
        return [each["params"] for each in self._events if each.get("method") == method]

    def _next(self):
        while b"\0" not in self._unread:
            data = self._pipe.recv(1 << 20)
            assert data, "Chromium has ended"
            self._unread += data
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def new_tab():
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        ours.settimeout(START_PATIENCE)
        # Chromium reads its commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "sh", *_command(profile), "--remote-debugging-pipe"]
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen([*command, "--hide-scrollbars", "--disable-lcd-text"], stdin=theirs, **quiet) as chromium:
            theirs.close()
            try:
                yield Tab(ours)
            finally:
                chromium.terminate()
                with suppress(subprocess.TimeoutExpired):
                    chromium.wait(10)
                chromium.kill()
