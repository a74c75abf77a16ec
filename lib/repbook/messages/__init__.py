"""What the library tells its user: errors, progress, shared phrases, and text that stays text in HTML."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
