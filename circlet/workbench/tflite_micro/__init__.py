"""What TFLite Micro does with a model: which nodes it refuses or computes otherwise, and its arena.

versions        the libraries that firmware is built with, and what the older ones lack
builds          a library and its kernels, compiled for a target
nodes           a model's nodes, as the other modules look at them
operators       the kernels that exist: their types, limits and resolver methods
refusals        what else the reference kernels reject
differences     where they give other values than circlet
kernel_memory   what they take from the arena
cmsis_nn        the same three for CMSIS-NN, where it differs
esp_nn          and for ESP-NN, with its buffers in esp_nn_scratch
arduino         what the kernels of Arduino's libraries take from the arena
findings        all of that, for one model
allocator       the size of the arena
offline_plan    a smaller layout, which a file can carry
"""
