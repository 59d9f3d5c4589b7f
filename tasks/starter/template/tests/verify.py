"""Full reward for the expected answer alone, with any white space around it and any separators in a number."""

import re


def read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(4096).strip()
    except OSError:
        return b""


answer = read("/app/answer.txt")
if re.fullmatch(rb"\d{1,3}([, ]\d{3})+", answer):
    answer = re.sub(rb"\D", b"", answer)
with open("/tests/expected.txt", "rb") as expected, open("/logs/verifier/reward.txt", "w") as reward:
    reward.write("1" if answer == expected.read().strip() else "0")
