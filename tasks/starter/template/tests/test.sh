#!/bin/sh
exec python3 -IS /tests/verify.py
