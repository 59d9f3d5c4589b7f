"""`jacobian-remote-mcp`, with the garbage collector kept away from the catalogue, which lives as long as the server."""

import gc
from importlib import import_module

gc.disable()
import_module("jacobian.mcp.remote")
gc.freeze()
gc.enable()
import_module("jacobian.mcp.remote_cli").main()
