"""Dicts, sets, lists and keyed results as read-only tables in compiled code.

A table is made of arrays that are the kernel's arguments, so new contents need no new code. The classes
here are used from both sides: constructors and properties run as plain Python, and methods are compiled
unless they say otherwise.
"""
