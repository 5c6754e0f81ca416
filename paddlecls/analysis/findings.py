def describe_run(*a): pass
