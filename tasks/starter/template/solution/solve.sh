#!/bin/sh
exec python3 -IS /solution/solve.py > /app/answer.txt
