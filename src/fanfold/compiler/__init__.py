"""From Python functions to typed, optimised IR. Nothing here knows a device."""
