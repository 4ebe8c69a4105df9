"""`on="python"`: the mapper as ordinary Python, with any library, any object and a debugger."""

from fanfold.devices.python.device import Python
from fanfold.devices.python.plain import PythonProgram, Tallied, inside_mapper

__all__ = ["Python", "PythonProgram", "Tallied", "inside_mapper"]
