"""Reports the toolchain, and checks every kernel against its reference on each device.

`checks/` holds the cases, which pytest runs too. They run in `worker`, one process for each device.
"""
