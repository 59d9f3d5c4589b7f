print(pow(437, -1, 2003))
