"""A pytest plugin for each `--suite`. Its `devices()` maps labels to functions that give an `on=`."""
