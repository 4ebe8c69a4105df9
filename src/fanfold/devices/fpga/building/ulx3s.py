"""The ULX3S-85F board: its chip, its pins, and the Verilog that makes its clock."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fanfold.devices.fpga.serial_protocol import BAUD
from fanfold.devices.fpga.shell.uart import TICKS_PER_BIT

PART = "LFE5U-85F"
PART_OPTIONS = ("--85k", "--package", "CABGA381", "--speed", "6")
LOAD_COMMAND = "openFPGALoader -b ulx3s"
CRYSTAL_MHZ = 25
SLOWEST_MHZ, FASTEST_MHZ = 20, 200
_VCO_MHZ = range(400, 801, CRYSTAL_MHZ)

# Named as in the board's own ulx3s_v20.lpf, for v2.x.x and v3.0.x. The FTDI's `txd` is our input.
_PINS = {
    "clk_25mhz": ("G2", "PULLMODE=NONE"),
    "ftdi_txd": ("M1", "PULLMODE=UP"),
    "ftdi_rxd": ("L4", "PULLMODE=UP DRIVE=4"),
}


@dataclass(frozen=True)
class Clock:
    """The PLL's oscillator is `multiplier` times the crystal, and the cores run at that over `divisor`."""

    multiplier: int
    divisor: int

    @property
    def mhz(self) -> float:
        return CRYSTAL_MHZ * self.multiplier / self.divisor

    @staticmethod
    def at_most(mhz: float) -> Clock:
        clocks = [Clock(vco // CRYSTAL_MHZ, int(-(-vco // mhz))) for vco in _VCO_MHZ]
        return max(clocks, key=lambda clock: (clock.mhz, -abs(CRYSTAL_MHZ * clock.multiplier - 600)))

    @property
    def settings(self) -> dict[str, int]:
        return {
            "CLKOP_DIV": self.multiplier,
            "CLKOP_CPHASE": self.multiplier - 1,
            "CLKOS_DIV": self.divisor,
            "CLKOS_CPHASE": self.divisor - 1,
        }

    def applied_to(self, configuration: str) -> str:
        """A routed design's text configuration, with its PLL set to this clock."""
        for name, value in self.settings.items():
            stored = value - name.endswith("DIV")
            configuration, count = re.subn(
                rf"(?m)^word: {name} [01]{{7}}$", f"word: {name} {stored:07b}", configuration
            )
            assert count == 1, f"one PLL has a {name}"
        return configuration


def constraints() -> str:
    lines: list[str] = []
    for name, (site, options) in _PINS.items():
        lines += f'LOCATE COMP "{name}" SITE "{site}";', f'IOBUF PORT "{name}" IO_TYPE=LVCMOS33 {options};'
    return "\n".join([*lines, f'FREQUENCY PORT "clk_25mhz" {CRYSTAL_MHZ} MHZ;', ""])


def board_verilog(name: str, clock: Clock) -> str:
    """The module `name`_ulx3s, around `name`_serial."""
    settings = ", ".join(f".{key}({value})" for key, value in clock.settings.items())
    return f"""\
module {name}_ulx3s (
    input wire clk_25mhz,
    input wire ftdi_txd,
    output wire ftdi_rxd
);
    wire clk, feedback, locked;  // clk is {clock.mhz:.4g} MHz
    (* ICP_CURRENT = "12", LPF_RESISTOR = "8", MFG_ENABLE_FILTEROPAMP = "1", MFG_GMCREF_SEL = "2" *)
    EHXPLLL #(
        .CLKI_DIV(1), .CLKFB_DIV(1), .FEEDBK_PATH("CLKOP"),
        .CLKOP_ENABLE("ENABLED"), .CLKOS_ENABLE("ENABLED"),
        {settings}
    ) pll (
        .CLKI(clk_25mhz), .CLKOP(feedback), .CLKFB(feedback), .CLKOS(clk), .LOCK(locked),
        .RST(1'b0), .STDBY(1'b0), .PLLWAKESYNC(1'b0), .ENCLKOP(1'b0), .ENCLKOS(1'b0),
        .PHASESEL0(1'b0), .PHASESEL1(1'b0), .PHASEDIR(1'b1), .PHASESTEP(1'b1), .PHASELOADREG(1'b1)
    );

    reg [2:0] steady = 0;
    always @(posedge clk) steady <= {{steady[1:0], locked}};

    // The serial line is timed by the crystal, so clk may be chosen after routing.
    reg [2:0] count = 0;
    reg phase = 0;
    wire wraps = count == {CRYSTAL_MHZ * 10**6 // (BAUD * TICKS_PER_BIT) - 1};
    always @(posedge clk_25mhz) begin
        count <= wraps ? 3'd0 : count + 3'd1;
        phase <= phase ^ wraps;
    end

    {name}_serial job (.clk(clk), .rstn(steady[2]), .rx(ftdi_txd), .tx(ftdi_rxd), .phase(phase));
endmodule
"""
