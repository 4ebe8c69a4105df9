"""Files as inputs: `ff.lines` and `ff.text`, and the reading that they share."""
