"""Program to Program, with the same results. `pipeline.PASSES` lists them in order."""
