"""From a design to a bitstream that fills the chip."""
