"""Program to Assembly. Nothing here knows the running process.

cpu, mcu   a pipeline each, with the passes, tiles and targets that only it uses
rewrites   optional passes that both share: Program -> Program, with the same results, in any order
lowering   required stages that both share, and Program -> Assembly once a verifier has accepted the program
codegen    routine -> LLVM IR, through the helpers in `llvm`
"""
