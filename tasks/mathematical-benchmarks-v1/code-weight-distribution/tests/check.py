from functools import reduce

from checker.fields import Data, Field, require

SCOPE = "instance"


def check_result(data: Data, result: Field) -> None:
    """Count the sets by syndrome. Each count by weight is one digit of an integer in base 2^length."""
    length = len(data["columns"])
    sets = [1] + [0] * ((1 << max(data["columns"]).bit_length()) - 1)
    for column in data["columns"]:
        sets = [without + (sets[syndrome ^ column] << length) for syndrome, without in enumerate(sets)]
    expected = [(sets[0] >> length * weight) % (1 << length) for weight in range(length + 1)]
    require(result["distribution"].integers() == expected, "the distribution is another")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    least = next(weight for weight, number in enumerate(result["distribution"].integers()) if weight and number)
    word = evidence["lightest"].indices(len(data["columns"]), least)
    require(reduce(int.__xor__, (data["columns"][position] for position in word)) == 0, "that is not a codeword")
