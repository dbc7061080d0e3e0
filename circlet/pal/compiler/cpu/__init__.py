"""The pipeline for the CPU that circlet runs on, and the passes, tiles and targets that only it uses."""
