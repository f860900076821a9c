"""Members whose loop runs in another program, and the room's tools as they are given to them over MCP."""
