"""Each command's work, as typed functions.

A command has a package or a module of its name; `eval` is `evaluation`, `plan` is `memory`, `compile` is
`device`, and `run` is `inputs`, `running` and `outputs`. `run` and `eval` share `tasks`. All share `codes`,
`comparing`, `figures`, `files`, `loading`, `results` and the facts in `tflite_micro`.
"""
