"""The server on a lab's backends. It is copied to them, so it imports only itself and the standard library."""
