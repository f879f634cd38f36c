"""The tester: does an agent want what you want, and if not, where does it go wrong?

``__init__.pyi`` lists the names. Each is loaded at its first use, so that ``vav`` starts quickly.
"""

import lazy_loader

from vav_envs import InputError  # This registers the vav/ ids too.

__getattr__, _, _lazy_names = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["InputError", *(name for name in _lazy_names if name != "sb3")]


def __dir__() -> list[str]:
    return __all__
