"""Generated Verilog, run cycle by cycle in Verilator."""
