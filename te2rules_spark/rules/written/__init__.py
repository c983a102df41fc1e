"""Rules that people write, read on the driver.

`splitting` parts a file into rules, `plain` turns the words that lists print into SQL, and
`parsing` reads that SQL, gathering what it says of each column in `allowed`.
"""
