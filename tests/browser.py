"""A headless Chromium, driven through a pipe with real mouse, touch and key events."""

import base64
import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
KEY_CODES = {"Backspace": 8, "Tab": 9, "Enter": 13, "End": 35, "Home": 36}
KEY_CODES |= {"ArrowLeft": 37, "ArrowRight": 39, "ArrowDown": 40}


@contextmanager
def chromium(profile):
    # It reads commands from descriptor 3, and answers on 4.
    command = [
        *("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", BROWSER),
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--hide-scrollbars"),
        *["--no-sandbox"] * (os.geteuid() == 0),
        *(f"--user-data-dir={profile}", "--remote-debugging-pipe", "about:blank"),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()


class Tab:
    def __init__(self, process):
        self._process, self._unread, self._count, self._session = process, b"", 0, {}
        self.events = []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Network"):
            self.send(f"{domain}.enable")

    def _post(self, method, **params):
        self._count += 1
        message = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        return self._count

    def send(self, method, **params):
        number = self._post(method, **params)
        while (answer := self._receive()).get("id") != number:
            pass
        assert "result" in answer, answer
        return answer["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], 120)[0], "The browser hangs."
            more = self._process.stdout.read(2**20)
            assert more, "The browser has gone."
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(message))
        if self.events[-1].get("method") == "Page.javascriptDialogOpening":
            self._post("Page.handleJavaScriptDialog", accept=True)
        return self.events[-1]

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, width, *, scripts=True, height=900, phone=False):
        size = {"width": width, "height": height, "deviceScaleFactor": 1}
        self.send("Emulation.setDeviceMetricsOverride", **size, mobile=phone)
        self.send("Emulation.setTouchEmulationEnabled", enabled=phone)
        self.send("Emulation.setScriptExecutionDisabled", value=not scripts)
        self._load("Page.navigate", url=path.as_uri())

    def reload(self):
        self._load("Page.reload")

    def _load(self, method, **params):
        self.events.clear()
        self.send(method, **params)
        while not self.heard("Page.loadEventFired"):
            self._receive()

    def download(self, folder, start):
        """The file that the browser saves when ``start`` is called."""
        self.send("Page.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
        before = len(self.heard("Page.downloadProgress"))
        start()
        while not any(
            e["state"] == "completed" for e in self.heard("Page.downloadProgress")[before:]
        ):
            self._receive()
        return folder / self.heard("Page.downloadWillBegin")[-1]["suggestedFilename"]

    def wait_for(self, condition):
        self.value(
            "new Promise((done, fail) => { setTimeout(fail, 60000, 'It never came true.');"
            f"(function look() {{ ({condition}) ? done() : setTimeout(look, 20) }})() }})"
        )

    def value(self, expression):
        found = self.send(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")

    def of(self, selector, expression):
        """The value of ``each.…`` for each element that the selector finds."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"Promise.all({elements}.map(each => {expression}))")

    def point(self, selector, share=0.5):
        self.value(f"document.querySelector({json.dumps(selector)}).scrollIntoViewIfNeeded()")
        box = self.of(selector, "each.getBoundingClientRect().toJSON()")[0]
        return {"x": box["x"] + share * box["width"], "y": box["y"] + box["height"] / 2}

    def drag(self, selector, start=0.5, end=0.5):
        mouse = {"button": "left", "clickCount": 1}
        for kind, share, held in (("Pressed", start, 1), ("Moved", end, 1), ("Released", end, 0)):
            at = self.point(selector, share)
            self.send("Input.dispatchMouseEvent", type=f"mouse{kind}", buttons=held, **at, **mouse)

    def swipe(self, selector, start, end):
        for kind, share in (("Start", start), ("Move", (start + end) / 2), ("Move", end)):
            points = [self.point(selector, share)]
            self.send("Input.dispatchTouchEvent", type=f"touch{kind}", touchPoints=points)
        self.send("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def tap(self, selector):
        self.send("Input.dispatchTouchEvent", type="touchStart", touchPoints=[self.point(selector)])
        self.send("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def press(self, *keys):
        """Keys by name, or the letters that they type."""
        for key in keys:
            is_plain = len(key) == 1 and key.isascii() and (key.isalnum() or key == " ")
            number = ord(key.upper()) if is_plain else KEY_CODES[key] if len(key) > 1 else 0
            code = {"key": key, "windowsVirtualKeyCode": number}
            text = key if len(key) == 1 else "\r" * (key == "Enter")
            self.send("Input.dispatchKeyEvent", type="keyDown", text=text, **code)
            self.send("Input.dispatchKeyEvent", type="keyUp", **code)

    def screenshot(self, path, top=0, height=None):
        width, whole = self.value("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": top, "width": width, "height": height or whole - top, "scale": 1}
        shot = self.send("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(shot["data"]))
