#!/bin/sh
exec python3 -BES /solution/solve.py > /app/submission.json
