"""The instruction sets of microcontrollers. `device.targets` lists the cores that have them."""
