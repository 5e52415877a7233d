"""What the tests share: the oracle, the table of operators, inputs and comparisons."""
