"""The kinds of model. Each is a module with the two functions that `classify.contract.Method` describes."""
