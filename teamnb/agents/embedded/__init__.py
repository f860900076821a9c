"""The embedded model: a GGUF file on this machine, served by llama.cpp inside this process."""

from teamnb.agents.embedded.files import cached, check, prepare
from teamnb.agents.embedded.server import Endpoint, serve

__all__ = ["Endpoint", "cached", "check", "prepare", "serve"]
