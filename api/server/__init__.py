"""The processes and sockets of a running server."""
