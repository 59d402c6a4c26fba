"""The package's logger, which also gets the engine's warnings, such as a migration's progress."""

import logging

from ._native import take_warning

logger = logging.getLogger("sessiondb")


def log_engine_warnings() -> None:
    """Logs the warnings that have come since the last call. Each call on a store does this as it waits."""
    while warning := take_warning():
        is_error, text = warning
        logger.log(logging.ERROR if is_error else logging.WARNING, "%s", text)
