#!/bin/sh
exec python3 -BES /tests/verify.py /app/submission.json /run/liftbench/gateway/exchanges.jsonl /logs/verifier
