print(7319 * 486)
