from summation import holds

assert holds([17, 25, 8], 50)
assert not holds([17, 25, 8], 51)
