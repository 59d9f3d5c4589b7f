"""The authorised checker. The verifiers share its way of reading JSON, its claims and its form of record."""
