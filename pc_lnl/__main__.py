"""`python -m pc_lnl` is `pc-lnl`."""

from pc_lnl.cli import script

script()
