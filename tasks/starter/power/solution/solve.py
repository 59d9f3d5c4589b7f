print(7**11)
