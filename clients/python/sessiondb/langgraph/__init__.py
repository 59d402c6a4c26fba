"""LangGraph on sessiondb.

graph = builder.compile(checkpointer=Saver("./checkpoints"))
"""

from ._saver import Saver

__all__ = ["Saver"]
