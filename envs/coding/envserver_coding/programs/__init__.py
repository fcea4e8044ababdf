"""Programs that read standard input, judged by what they print.

`Programs` plays a `ProgramTask`, in any `Language` that it allows. A task may have a `Checker`.
"""
