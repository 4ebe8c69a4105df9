"""CSV as people save it. Arrow parses the blocks; the rest finds their form, and the line of a fault."""
