print(len("misunderstanding"))
