"""A model on loopback whose every answer is given by the scenario, in any of four APIs."""

from .messages import Reply, Request, Tool, ToolCall, Usage
from .server import Conversation, Model

__all__ = ["Conversation", "Model", "Reply", "Request", "Tool", "ToolCall", "Usage"]
