"""LangGraph on sessiondb.

graph = builder.compile(checkpointer=Saver("./checkpoints"))
"""

from ._copy import copy_threads
from ._saver import Saver

__all__ = ["Saver", "copy_threads"]
