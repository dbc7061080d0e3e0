"""The audio front end of TFLite Micro's signal library: the custom operators named `Signal...`."""
