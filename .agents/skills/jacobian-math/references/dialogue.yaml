# Worked one-step uses of math.run; some show only the call. An agent that preloads skills replays them as earlier turns.

- task: |
    What is the Bell number B(6)?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: combinatorics.compute.bell, payload: {n: 6}}

- task: |
    How many partitions does the integer 8 have?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: combinatorics.compute.partition_number, payload: {n: 8}}

- task: |
    How many primes are there up to 100?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.prime_count, payload: {n: 100}}

- task: |
    What is Euler's totient of 36?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.euler_totient, payload: {n: 36}}
      result: '{"operation_id":"integer.compute.euler_totient","runtime_ms":0,"output":{"value":"12"}}'
    - tool: shell
      arguments: {command: echo 12 > /app/answer.txt}
      result: (no output)

- task: |
    What is the sum of the divisors of 28?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.divisor_sum, payload: {n: 28}}

- task: |
    How many divisors does 60 have?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.divisor_count, payload: {n: 60}}

- task: |
    What is the inverse of 7 modulo 26?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: modular.compute.inverse, payload: {value: 7, modulus: 26}}

- task: |
    In how many ways can you choose 3 items from 12?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: combinatorics.compute.binomial, payload: {n: 12, k: 3}}

- task: |
    What is the greatest common divisor of 1071 and 462?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.gcd, payload: {left: 1071, right: 462}}
      result: '{"operation_id":"integer.compute.gcd","runtime_ms":2,"output":{"value":"21"}}'
    - tool: shell
      arguments: {command: echo 21 > /app/answer.txt}
      result: (no output)

# Arithmetic that fits on one line needs no server.
- task: |
    What is 144 divided by 9?
    Write only the answer to /app/answer.txt.
  steps:
    - tool: shell
      arguments: {command: python3 -c 'print(144 // 9)'}
