"""`ff.table`. Only `table` may be imported before pyarrow is known to be there."""
