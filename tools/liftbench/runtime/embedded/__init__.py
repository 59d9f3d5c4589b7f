"""The embedded sandbox: Linux namespaces on a throw-away overlay, with no daemon and no root."""

from importlib import import_module

# A keeper imports this package too, and must stay small.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from liftbench.runtime.embedded.environment import EmbeddedEnvironment
    from liftbench.runtime.embedded.support import problems, sweep, unsupported, versions

__all__ = ["EmbeddedEnvironment", "problems", "sweep", "unsupported", "versions"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{'environment' if name == 'EmbeddedEnvironment' else 'support'}"), name)
