"""Runs images in this process. It imports no compiler: an `executable.ImageSource` stands for one.

loader       gives an image its addresses
frame        one thread's run through the commands
entry        the way in from Python
batch        many samples, on several threads
team         several threads for one call
executable   which of a program's images a call runs
background   a child process that makes an image
"""
