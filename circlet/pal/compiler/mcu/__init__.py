"""The pipeline for microcontrollers, and the passes, tiles and targets that only it uses."""
