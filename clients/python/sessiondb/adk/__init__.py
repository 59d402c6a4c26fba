"""Google ADK on sessiondb.

from sessiondb.adk import SessionService

runner = Runner(..., session_service=SessionService("./sessions"))
"""

from ._copy import Copied, copy_sessions
from ._service import SessionService

__all__ = ["Copied", "SessionService", "copy_sessions"]
