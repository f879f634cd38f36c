"""A window that shows images and reports keys."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self
from weakref import WeakSet

# pygame reads these when it loads. Its greeting would spoil JSON on standard output, and its
# signal handlers would keep a training run with a window from being terminated.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")

import pygame

from vav_envs.arrays import Image
from vav_envs.drawing.palette import PAPER
from vav_envs.errors import InputError

_UNSEEN_DRIVERS = ("dummy", "offscreen")
_POLL_SECONDS = 0.01
# pygame has one queue of events for all windows, so whichever reads it serves the others too.
_windows: WeakSet["Window"] = WeakSet()


def require_display(advice: str = "") -> None:
    """Raise unless a person could see a window. ``advice`` says what to do without one."""
    driver = os.environ.get("SDL_VIDEODRIVER", "")
    if driver in _UNSEEN_DRIVERS:
        raise _no_display(f" (SDL_VIDEODRIVER is {driver})", advice)
    if not _start_video():
        raise _no_display("", advice)


@contextmanager
def off_screen() -> Iterator[None]:
    """For others' drawing code, which starts pygame's video and sound whether or not they exist."""
    had_video, had_sound = pygame.display.get_init(), pygame.mixer.get_init()
    # HighwayEnv draws nothing where the video driver is called "dummy".
    with environment(SDL_VIDEODRIVER="offscreen", SDL_AUDIODRIVER="dummy"):
        try:
            yield
        finally:
            if not had_video:
                pygame.display.quit()
            if not had_sound:
                pygame.mixer.quit()


@contextmanager
def environment(**values: str) -> Iterator[None]:
    """Graphics libraries take their settings only from there."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


class Window:
    """Opens at the first ``show``. Use it in a ``with`` block, or call ``close``.

    With no display it raises ``InputError``, unless ``SDL_VIDEODRIVER`` asks for an unseen window.
    An ``optional`` window, as for ``render_mode="human"``, carries on unseen, as Gymnasium's do.
    """

    def __init__(self, title: str, *, optional: bool = False) -> None:
        self.title = title
        self.closed = False
        """The person has closed it, or ``close`` was called. It then shows nothing more."""
        self.held: set[str] = set()
        """The keys that are down now."""
        self._keys: list[str] = []
        self._window: pygame.Window | None = None
        self._picture: pygame.Surface | None = None
        self._shown_at = 0.0
        self._unseen = not _start_video() and not os.environ.get("SDL_VIDEODRIVER")
        if not optional and (self._unseen or not pygame.display.get_init()):
            raise _no_display("", "")

    def show(self, image: Image, fps: float | None = None) -> None:
        """Show an image, scaled to fit. With ``fps``, first wait out the frame before."""
        if self.closed or self._unseen:
            return
        _serve_events()
        while fps and (left := self._shown_at + 1 / fps - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS))
            _serve_events()
        self._shown_at = time.monotonic()
        if self.closed:
            return
        self._picture = pygame.image.frombytes(image.tobytes(), image.shape[1::-1], "RGB")
        if self._window is None:
            pygame.display.init()
            screen = pygame.Rect((0, 0), pygame.display.get_desktop_sizes()[0]).scale_by(0.92)
            size = min(self._picture.get_size(), self._picture.get_rect().fit(screen).size)
            self._window = pygame.Window(self.title.replace("\0", ""), size, resizable=True)
            _windows.add(self)
        self._repaint()

    def keys(self, wait: float | None = 0) -> list[str]:
        """The keys pressed since the last call, such as ``"left"``, ``"space"`` and ``"a"``.

        Waits up to ``wait`` seconds for one, or with None until there is one or it is closed.
        """
        deadline = None if wait is None else time.monotonic() + wait
        _serve_events()
        while not (self._keys or self.closed) and (deadline is None or time.monotonic() < deadline):
            time.sleep(_POLL_SECONDS)
            _serve_events()
        pressed, self._keys = self._keys, []
        return pressed

    def key(self, wait: float | None = 0) -> str:
        """The first of ``keys``, or nothing. The others are kept for whoever asks next."""
        self._keys = self.keys(wait)
        return self._keys.pop(0) if self._keys else ""

    def close(self) -> None:
        self.closed = True
        _windows.discard(self)
        if self._window is not None and pygame.display.get_init():
            self._window.destroy()
            pygame.event.pump()
        self._window = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _repaint(self) -> None:
        if self._window is None or self._picture is None:
            return
        screen = self._window.get_surface()
        area = self._picture.get_rect().fit(screen.get_rect())
        screen.fill(PAPER)
        screen.blit(pygame.transform.smoothscale(self._picture, area.size), area)
        self._window.flip()

    def _handle(self, event: pygame.event.Event) -> None:
        if event.type in (pygame.KEYDOWN, pygame.KEYUP):
            # The keypad's keys are named "[1]" and "enter".
            name = pygame.key.name(event.key)
            name = "return" if name == "enter" else name.strip("[]") or name
            if event.type == pygame.KEYUP:
                self.held.discard(name)
            else:
                self.held.add(name)
                self._keys.append(name)
        elif event.type in (pygame.QUIT, pygame.WINDOWCLOSE):
            self.close()
        elif event.type in (pygame.WINDOWEXPOSED, pygame.WINDOWSIZECHANGED):
            self._repaint()


def _serve_events() -> None:
    if not pygame.display.get_init():
        # Closing one of Gymnasium's own envs calls pygame.quit(), which destroys every window.
        for window in _windows:
            window._window = None
        return
    for event in pygame.event.get():
        target = getattr(event, "window", None)
        for window in list(_windows):
            if target is None or target is window._window:
                window._handle(event)


def _start_video() -> bool:
    """Start pygame's video if that can be done, and say whether it has a screen."""
    hints = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    if sys.platform == "linux" and not any(map(os.environ.get, hints)):
        return False
    _serve_events()
    try:
        pygame.display.init()
    except pygame.error:
        return False
    return pygame.display.get_driver() not in _UNSEEN_DRIVERS


def _no_display(cause: str, advice: str) -> InputError:
    advice = advice or "Run this on a desktop, or over ssh -X."
    return InputError(f"There is no display to open a window on{cause}. {advice}")
