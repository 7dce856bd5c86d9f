from side_by_side import tests_of

load_tests = tests_of(__file__)
