"""Errors that name the part of a model that cannot be exported."""

from collections.abc import Collection

from ..errors import UsageError


class UnsupportedPartError(UsageError):
    """A part of the model or of its test pipeline cannot be exported.

    Args:
        part: Its config key, with its type or value.
        reason: Why it cannot be exported, or what can.
    """

    def __init__(self, part: str, reason: str) -> None:
        super().__init__(f"cannot export {part}: {reason}")


def describe_part(key: str, part: object) -> str:
    """Return the config ``key`` of ``part`` with its class name, for a message."""
    return f"{key} ({type(part).__name__})"


def check_type(key: str, part: object, supported_names: Collection[str]) -> None:
    """Reject a ``part`` whose class is not one of ``supported_names``.

    A subclass is rejected too, because it may override a method that the exported graph replaces.
    """
    if type(part).__name__ not in supported_names:
        reason = f"the supported types are {', '.join(supported_names)}"
        raise UnsupportedPartError(describe_part(key, part), reason)


def check_value(key: str, value: object, supported_values: Collection[object]) -> None:
    """Reject a setting whose ``value`` is not one of ``supported_values``."""
    if value not in supported_values:
        reason = f"it must be {' or '.join(map(repr, supported_values))}"
        raise UnsupportedPartError(f"{key}={value!r}", reason)
