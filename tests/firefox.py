"""A headless Firefox, driven by WebDriver BiDi on a port of this machine."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager

from websockets.sync.client import connect

FIREFOX = next(filter(None, map(shutil.which, ("firefox-esr", "firefox"))), None)
ENTER = "\ue007"


@contextmanager
def firefox(folder):
    profile, downloads = folder / "profile", folder / "downloads"
    for each in (profile, downloads):
        each.mkdir()
    settings = {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    settings["network.dns.disabled"] = True  # It has no business with any other machine.
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items())
    (profile / "user.js").write_text("".join(lines))
    command = [FIREFOX, "--headless", "--no-remote", "--profile", profile]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--remote-debugging-port=0"], **pipes) as process:
        try:
            address = next(filter(None, (re.search(r"ws://\S+", line) for line in process.stderr)))
            with connect(f"{address[0]}/session") as socket:
                yield Window(socket, downloads)
        finally:
            process.kill()


class Window:
    def __init__(self, socket, downloads):
        self._socket, self._downloads, self._count = socket, downloads, 0
        self.send("session.new", capabilities={})
        self._at = {"context": self.send("browsingContext.getTree")["contexts"][0]["context"]}

    def send(self, method, **params):
        self._count += 1
        self._socket.send(json.dumps({"id": self._count, "method": method, "params": params}))
        while (answer := json.loads(self._socket.recv(120))).get("id") != self._count:
            pass
        assert "result" in answer, answer
        return answer["result"]

    def open(self, path):
        self.send("browsingContext.navigate", url=path.as_uri(), wait="complete", **self._at)

    def reload(self):
        self.send("browsingContext.reload", wait="complete", **self._at)

    def press(self, *keys):
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": strokes}
        self.send("input.performActions", actions=[keyboard], **self._at)

    def click(self, selector):
        locator = {"type": "css", "value": selector}
        (node,) = self.send("browsingContext.locateNodes", locator=locator, **self._at)["nodes"]
        origin = {"type": "element", "element": {"sharedId": node["sharedId"]}}
        moves = [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}]
        moves += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        mouse = {"type": "pointer", "id": "mouse", "actions": moves}
        self.send("input.performActions", actions=[mouse], **self._at)

    def wait_for(self, condition):
        asked = {"expression": condition, "target": self._at, "awaitPromise": False}
        _until(lambda: self.send("script.evaluate", **asked).get("result", {}).get("value"))

    def downloaded(self):
        def finished():
            files = list(self._downloads.iterdir())
            return len(files) == 1 and files[0].suffix == ".json" and files[0].stat().st_size

        _until(finished)
        return next(self._downloads.iterdir())


def _until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("It never came true.")
