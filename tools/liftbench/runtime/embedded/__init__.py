"""The embedded sandbox: Linux namespaces on a throw-away overlay, with no daemon and no root."""

# A keeper imports this package too, and must stay small.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from liftbench.runtime.embedded.environment import EmbeddedEnvironment

__all__ = ["EmbeddedEnvironment"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(name)
    from liftbench.runtime.embedded.environment import EmbeddedEnvironment

    return EmbeddedEnvironment
