"""The image: a program compiled for this CPU, as plain data. It is all that passes to the runtime.

format   what an image holds
abi      the meaning of its words
file     its bytes, on a disk or in a pipe
"""
