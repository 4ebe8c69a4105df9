"""The hardware around the cores: lanes, the AXI top level, and the serial bridge."""
