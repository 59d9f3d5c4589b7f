# Worked one-step uses of math.run. An agent that preloads skills replays these as earlier turns.

- task: |
    What is the greatest common divisor of 1071 and 462?
    Write only the answer to /app/result.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.gcd, payload: {left: 1071, right: 462}}
      result: '{"operation_id":"integer.compute.gcd","runtime_ms":0,"output":{"value":"21"}}'
    - tool: shell
      arguments: {command: echo 21 > /app/result.txt}
      result: (no output)

- task: |
    In how many ways can you choose 3 items from 12?
    Write only the answer to /tmp/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: combinatorics.compute.binomial, payload: {n: 12, k: 3}}
      result: '{"operation_id":"combinatorics.compute.binomial","runtime_ms":1,"output":{"value":"220"}}'
    - tool: shell
      arguments: {command: echo 220 > /tmp/answer.txt}
      result: (no output)

- task: |
    What is Euler's totient of 36?
    Write only the answer to /app/value.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.euler_totient, payload: {n: 36}}
      result: '{"operation_id":"integer.compute.euler_totient","runtime_ms":2,"output":{"value":"12"}}'
    - tool: shell
      arguments: {command: echo 12 > /app/value.txt}
      result: (no output)

- task: |
    What is the inverse of 7 modulo 26?
    Write only the answer to /app/result.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: modular.compute.inverse, payload: {value: 7, modulus: 26}}
      result: '{"operation_id":"modular.compute.inverse","runtime_ms":0,"output":{"value":"15"}}'
    - tool: shell
      arguments: {command: echo 15 > /app/result.txt}
      result: (no output)

- task: |
    How many primes are there up to 100?
    Write only the answer to /tmp/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.prime_count, payload: {n: 100}}
      result: '{"operation_id":"integer.compute.prime_count","runtime_ms":1,"output":{"value":"25"}}'
    - tool: shell
      arguments: {command: echo 25 > /tmp/answer.txt}
      result: (no output)

- task: |
    What is the sum of the divisors of 28?
    Write only the answer to /app/value.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: integer.compute.divisor_sum, payload: {n: 28}}
      result: '{"operation_id":"integer.compute.divisor_sum","runtime_ms":2,"output":{"value":"56"}}'
    - tool: shell
      arguments: {command: echo 56 > /app/value.txt}
      result: (no output)

- task: |
    How many partitions does the integer 8 have?
    Write only the answer to /app/result.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: combinatorics.compute.partition_number, payload: {n: 8}}
      result: '{"operation_id":"combinatorics.compute.partition_number","runtime_ms":0,"output":{"value":"22"}}'
    - tool: shell
      arguments: {command: echo 22 > /app/result.txt}
      result: (no output)

- task: |
    What is the Bell number B(6)?
    Write only the answer to /tmp/answer.txt.
  steps:
    - tool: mcp__jacobian__math_run
      arguments: {operation_id: combinatorics.compute.bell, payload: {n: 6}}
      result: '{"operation_id":"combinatorics.compute.bell","runtime_ms":1,"output":{"value":"203"}}'
    - tool: shell
      arguments: {command: echo 203 > /tmp/answer.txt}
      result: (no output)
