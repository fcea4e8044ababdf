"""The programs of the two grading calls.

Each call is a fork of an interpreter that has imported them, and a small one forks faster, so they
import little. They use relative names, because they travel without the rest of the package.

`tests_side` runs the tests against the `Submission` of `proxies`, and `submission_side` answers.
Each is a `Peer`. It writes well-known values with `codec`, and all else with `objects`. `handles`
and `expecting` limit what the tests believe, and `lending` what the submission can reach.
"""
