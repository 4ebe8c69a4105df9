"""Memory, streams and transfers, written once for both drivers. Programs use this, never a driver."""
