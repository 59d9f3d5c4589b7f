print("lighthouse".upper())
